PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := outputs/demo
DIGITS := environments=classification

.PHONY: demo test lint

demo: $(VENV)/installed
	$(BIN)/banditlab simulate $(DIGITS) 'policies=[linucb,thompson,epsilon_greedy,kernel_ucb]' \
		policies.thompson.alpha=0.25 policies.epsilon_greedy.epsilon=0.2 \
		rounds=1797 log=true out=$(DEMO)/regret
	$(BIN)/banditlab study $(DIGITS) logger.epsilon=0.5 target_training=1000 \
		'rows=[250,1000,4000]' replications=60 out=$(DEMO)/bias
	$(BIN)/banditlab evaluate log=$(DEMO)/regret/logs/epsilon_greedy.parquet target=linucb \
		target.alpha=0 target.penalty=30 out=$(DEMO)/verdict
	@echo; echo "The figures are:"; ls $(DEMO)/*/*.png
	@echo "Each folder also has a report.html."

test: $(VENV)/installed-dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist loadfile

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e '.[dev]'
	touch $@ $(VENV)/installed
