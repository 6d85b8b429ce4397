"""Rounds per CPU-second of whichever peers this Python has, as JSON lines. `policies.py` runs it.

Peers play ten actions on ten features, one update a round. Their data is drawn beforehand.
"""

import json
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np

ACTIONS, FEATURES, ROWS, SECONDS = 10, 10, 50_000, 0.5
rng = np.random.default_rng(0)
CONTEXTS = rng.normal(size=(ROWS, 1, FEATURES))
SCORES = CONTEXTS[:, 0] @ rng.normal(0, FEATURES**-0.5, (FEATURES, ACTIONS))
CLICKS = (rng.logistic(size=(ROWS, 1)) < SCORES).astype(int).tolist()
Rates = Iterator[tuple[str, float]]


def rate(play: Callable[[Any, int], None], learner: Any) -> float:
    play(learner, 0)
    start, rounds = time.process_time(), 0
    while (spent := time.process_time() - start) < SECONDS:
        for row in range(rounds, rounds + 20):
            play(learner, row % ROWS)
        rounds += 20
    return rounds / spent


def obp() -> Rates:
    from obp import policy

    def play(learner: Any, row: int) -> None:
        action = learner.select_action(CONTEXTS[row])[0]
        learner.update_params(action, CLICKS[row][action], CONTEXTS[row])

    def play_blind(learner: Any, row: int) -> None:
        action = learner.select_action()[0]
        learner.update_params(action, CLICKS[row][action])

    sizes = {"dim": FEATURES, "n_actions": ACTIONS}
    yield "greedy", rate(play, policy.LinEpsilonGreedy(**sizes))
    yield "epsilon_greedy", rate(play, policy.LinEpsilonGreedy(**sizes, epsilon=0.05))
    yield "linucb", rate(play, policy.LinUCB(**sizes, epsilon=1.0))
    yield "thompson", rate(play, policy.LinTS(**sizes))
    yield "logistic_ucb", rate(play, policy.LogisticUCB(**sizes, epsilon=1.0))
    yield "logistic_thompson", rate(play, policy.LogisticTS(**sizes))
    yield "beta_thompson", rate(play_blind, policy.BernoulliTS(ACTIONS))
    yield "uniform", rate(play_blind, policy.Random(ACTIONS))


def river() -> Rates:
    from river import bandit, proba

    arms = list(range(ACTIONS))

    def play(learner: Any, row: int) -> None:
        action = learner.pull(arms)
        learner.update(action, CLICKS[row][action])

    yield "uniform", rate(play, bandit.RandomPolicy())
    yield "ucb1", rate(play, bandit.UCB(delta=1))
    yield "exp3", rate(play, bandit.Exp3(gamma=0.05))
    yield "beta_thompson", rate(play, bandit.ThompsonSampling(proba.Beta()))


def mabwiser() -> Rates:
    from mabwiser.mab import MAB, LearningPolicy

    def play(learner: Any, row: int) -> None:
        context = CONTEXTS[row] if learner.is_contextual else None
        action = learner.predict(context)
        learner.partial_fit([action], [CLICKS[row][action]], context)

    for name, rule in [("ucb1", LearningPolicy.UCB1()), ("thompson", LearningPolicy.LinTS())]:
        learner = MAB(arms := list(range(ACTIONS)), rule)
        learner.fit(arms, CLICKS[0], CONTEXTS[:ACTIONS, 0] if learner.is_contextual else None)
        yield name, rate(play, learner)


def contextualbandits() -> Rates:
    from contextualbandits import online
    from contextualbandits.linreg import LinearRegression

    def play(learner: Any, row: int) -> None:
        action = learner.predict(CONTEXTS[row])
        learner.partial_fit(CONTEXTS[row], action, np.array([CLICKS[row][action[0]]]))

    common = {"nchoices": ACTIONS, "beta_prior": None, "njobs": 1}
    yield "linucb", rate(play, online.LinUCB(**common))
    yield "thompson", rate(play, online.LinTS(**common))
    yield (
        "softmax",
        rate(play, online.SoftmaxExplorer(LinearRegression(), batch_train=True, **common)),
    )


def vowpalwabbit() -> Rates:
    """The C++ driver, which reads its own binary cache of the data."""
    from vowpalwabbit import Workspace

    reductions = {
        "greedy": "--epsilon 0",
        "epsilon_greedy": "--epsilon 0.05",
        "bootstrap_thompson": "--bag 16",
        "softmax": "--cb_explore_adf --softmax --lambda 10",
        "squarecb": "--cb_explore_adf --squarecb",
    }
    with tempfile.TemporaryDirectory() as folder:
        lines = (
            f"{scores.argmax() + 1} | " + " ".join(f"{i}:{v:.4f}" for i, v in enumerate(x))
            for (x,), scores in zip(CONTEXTS, SCORES, strict=True)
        )
        (data := Path(folder, "rounds.txt")).write_text("\n".join(lines) + "\n")

        def run(flags: str) -> float:
            start = time.process_time()
            learner = Workspace(f"--quiet --cbify {ACTIONS} {flags} -c -d {data}")
            spent = time.process_time() - start
            assert learner.get_weighted_examples() == ROWS
            learner.finish()
            return ROWS / spent

        run("--epsilon 0")  # writes the cache
        for name, flags in reductions.items():
            yield name, run(flags)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for peer in (obp, river, mabwiser, contextualbandits, vowpalwabbit):
        try:
            title = f"{peer.__name__} {version(peer.__name__)}"
        except PackageNotFoundError:
            continue
        for policy, speed in peer():
            print(json.dumps({"policy": policy, "peer": title, "rate": speed}), flush=True)
