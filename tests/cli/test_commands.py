import json
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest
import yaml

import banditlab as bl
from banditlab.cli.main import COMMANDS
from made_up import shop


def result_in(folder):
    def refuse(constant):
        raise ValueError(constant)

    return json.loads(Path(folder, "result.json").read_text(), parse_constant=refuse)


def test_simulate_gives_pythons_numbers_and_a_log_that_evaluate_opens(cli):
    line = "simulate policies=[linucb,thompson] policies.linucb.alpha=0.5 rounds=1e3 replications=2"
    assert cli(f"{line} environments.features=3 seed=4 log=true out=run").failure is None
    world, policies = (
        bl.environments.Linear(features=3),
        [bl.policies.LinUCB(0.5), bl.policies.Thompson()],
    )
    run = bl.simulate(world, policies, rounds=1000, replications=2, seed=4)
    assert result_in("run")["policies"] == run.summary.to_dict("index")
    assert yaml.safe_load(Path("run/config.yaml").read_text())["environments"]["noise"] == 0.5

    assert cli("evaluate log=run/logs/thompson.parquet target=uniform out=verdict").failure is None
    direct = bl.evaluate(run.log("thompson"), "uniform")
    assert result_in("verdict")["targets"]["uniform"]["interval"] == pytest.approx(direct.interval)


def test_study_leaves_curves_with_null_where_there_is_no_figure(cli):
    assert cli("study estimators=[ips,dm] rows=[100,200] replications=1 out=run").failure is None
    curves = result_in("run")["curves"]
    assert [(curve["estimator"], curve["rows"]) for curve in curves][1:3] == [
        ("ips", 200),
        ("dm", 100),
    ]
    assert curves[2]["coverage"] is None
    assert "data:image/png" in Path("run/report.html").read_text()


def test_evaluate_opens_with_the_verdict_and_takes_several_kinds_of_candidate(cli):
    shop().to_csv("log.csv", index=False)
    run = cli(
        "evaluate log=log.csv context=[age] target=[uniform,linucb] target.column=[best,worst] "
        "reward_model=forest reward_model.n_estimators=3 out=run"
    )
    assert run.stdout.startswith("Better: ")
    verdicts = {name: target["verdict"] for name, target in result_in("run")["targets"].items()}
    assert verdicts == {"uniform": "worse", "linucb": "better", "best": "better", "worst": "worse"}


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("simulat", "Did you mean 'simulate'"),
        ("simulate roundz=3", "Did you mean 'rounds'"),
        ("simulate +roundz=3", "roundz"),
        ("simulate rounds=-1", "rounds must be"),
        ("simulate rounds=many", "rounds must be"),
        ("simulate rounds=1,2", "-m"),
        ("simulate rounds", "key=value"),
        ("simulate policies=[linubc]", "Did you mean 'linucb'"),
        ("simulate policies=[]", "policies is empty"),
        ("simulate policies.linucb.alhpa=1", "policies.linucb.alhpa"),
        ("simulate policies.linucb.alpha=-1", "policies.linucb.alpha must be"),
        ("simulate policies=[thompson] policies.linucb.alpha=1", "policies.linucb is not in"),
        ("simulate environments.actions=1", "environments.actions must be"),
        ("simulate environments=classification environments.data=no.csv", "no.csv"),
        ("simulate experiments=double_robustness", "banditlab study"),
        ("study logger.epsilon=2", "logger.epsilon must be"),
        ("study rows=[5]", "rows must be"),
        ("study target=[linucb,uniform]", "one name"),
        ("evaluate", "log=FILE"),
        ("evaluate log=no.csv target=best", "target.column=best"),
        ("evaluate log=no.csv", "no.csv"),
        ("evaluate log=no.csv target=linubc", "Did you mean 'linucb'"),
        ("evaluate --log x.csv", "write log=x.csv"),
        ("evaluate --blank-reward=zero", "write blank_reward=zero"),
        ("evaluate 'my log.csv'", "Write 'log=my log.csv'"),
        ("effect jobs.csv", "Write data=jobs.csv"),
        ("evaluate context=[age, country]", "with no spaces"),
        ("evaluate quantiles=0.1,0.5", "write [0.1,0.5]"),
        ("evaluate xyz=1", "`banditlab evaluate --help` lists them"),
        ("learn log=no.csv learner=tree,linear", "For several, write [tree,linear]"),
        ("slates target.column=new", "Did you mean 'target'"),
        ("simulate rounds=10,000", "write 10_000"),
        ("simulate policies=LinUCB", "Did you mean 'linucb'"),
        ("simulate policies=linucb,uniform alpha=3", "write policies.linucb.alpha=."),
        ("simulate environments=slates", "banditlab study"),
        ("study actions=3", "write environments.actions=."),
        ("study policies=linucb", "Did you mean 'target'"),
        ("evaluate log=no.csv target.fiel=x.csv", "Did you mean 'file'"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(cli, line, named):
    failure = cli(line).failure
    assert named in failure
    assert "\n" not in failure


@pytest.mark.parametrize("name", ["a,b=(c) [d]'é.csv", "${x}.csv", "~1e5.csv"])
def test_any_file_and_column_name_can_be_typed(cli, name):
    table = shop(60).rename(columns={"action": "007", "reward": "a click (é)", "age": "âge, years"})
    table.to_csv(name, index=False)
    names = [f"log={name}", "reward=a click (é)", "context=['âge, years',count*]", f"out={name}.d"]
    assert cli("evaluate action=007 target=uniform", *names).failure is None
    assert result_in(f"{name}.d")["context"] == ["âge, years", "country"]


@pytest.mark.parametrize("word", ["false", "False", "FALSE"])
def test_a_switch_is_one_in_any_letter_case_and_a_name_stays_text(cli, word):
    line = f"learn for_whom={word} user_id={word} action=False --cfg job"
    config = yaml.safe_load(cli(line).stdout)
    assert (config["for_whom"], config["user_id"], config["action"]) == (False, False, "False")


def test_users_text_stays_text(cli):
    names = {
        "hat": "<script>",
        "mug": "$x_$",
        "pen": "=1+1",
        "de": "[/b]$\\x{$",
        "fr": "=2+2",
        "NA": "<script>",
    }
    shop(400).replace(names).rename(columns={"best": "=3+3"}).to_csv("log.csv", index=False)
    run = cli("evaluate log=log.csv target.column==3+3 segments=country out=run")
    assert "[/b]$\\x{$" in run.stdout
    page = Path("run/report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    cells = pd.read_csv("run/segments.csv")[["target", "segment"]].to_numpy().ravel()
    assert not any(cell.startswith("=") for cell in cells)
    assert "=2+2" in result_in("run")["targets"]["=3+3"]["segments"]


def test_one_commands_group_does_not_capture_anothers_setting(cli):
    assert yaml.safe_load(cli("study --cfg job").stdout)["target"]["alpha"] == 1
    assert yaml.safe_load(cli("continuous target=9.5 --cfg job").stdout)["target"] == "9.5"


def test_columns_apart_by_commas_get_the_list_that_was_meant(cli):
    shop(60).to_csv("log.csv", index=False)
    line = "evaluate log=log.csv target=uniform n_jobs=1 figures=[] context="
    assert "For several, write [age,country]." in cli(f"{line}age,country").failure
    assert cli(f"{line}[age,country]").failure is None


@pytest.mark.parametrize("name", list(COMMANDS)[:8])
def test_help_names_every_setting_and_fits_the_screen(cli, name):
    (command,) = import_module(f"banditlab.cli.commands.{name}").main.args
    page = cli(f"{name} --help").stdout
    named = set(re.findall(r"(\w+)[=.]", page))
    assert set(command.keys) - named <= {"experiments"}
    assert max(map(len, page.splitlines())) <= 100


def test_help_offers_only_the_parts_that_a_command_can_run(cli):
    assert "kernel_dr" in cli("study --help").stdout
    assert "kernel_dr" not in cli("evaluate --help").stdout
    assert "continuous_prices" not in cli("simulate --help").stdout


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "banditlab", "simulate", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "linucb" in run.stdout
    assert "numpy" not in run.stderr


@pytest.mark.parametrize(("typed", "meant"), [("help", "--help"), ("help study", "study --help")])
def test_help_may_be_typed_as_a_command(cli, typed, meant):
    assert cli(typed).stdout == cli(meant).stdout != ""
