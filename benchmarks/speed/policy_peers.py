"""Other libraries' policies, with one update a round. Only JAX is timed drawing its rounds."""

import runpy
from pathlib import Path

import numpy as np

from .jobs import Reported

YARDSTICK = Path(__file__).parents[3] / "shared" / "yardsticks" / "online.py"


def rounds_of(count, actions, features):
    """Contexts, each as a row, and whether each action would be clicked."""
    rng = np.random.default_rng(0)
    contexts = rng.normal(size=(count, 1, features))
    scores = contexts[:, 0] @ rng.normal(0, features**-0.5, (features, actions))
    return contexts, (rng.logistic(size=(count, 1)) < scores).astype(int)


def jax(policy, actions, features, count, _folder):
    rate = runpy.run_path(str(YARDSTICK))["rate"]
    seconds = count / rate(policy, actions, features, 1, count)
    return lambda: Reported(seconds)


def obp(kind, actions, features, count, _folder):
    from obp import policy

    contexts, clicks = rounds_of(count, actions, features)

    def play_blind():
        learner = policy.BernoulliTS(actions)
        for paid in clicks:
            action = learner.select_action()[0]
            learner.update_params(action, paid[action])

    def play():
        learner = getattr(policy, kind)(dim=features, n_actions=actions)
        for context, paid in zip(contexts, clicks, strict=True):
            action = learner.select_action(context)[0]
            learner.update_params(action, paid[action], context)

    return play_blind if kind == "BernoulliTS" else play


def river(kind, actions, features, count, _folder):
    from river import bandit

    clicks, arms = rounds_of(count, actions, features)[1].tolist(), list(range(actions))
    settings = {"UCB": {"delta": 1}, "Exp3": {"gamma": 0.05}}.get(kind, {})

    def play():
        learner = getattr(bandit, kind)(**settings)
        for paid in clicks:
            action = learner.pull(arms)
            learner.update(action, paid[action])

    return play


def vowpalwabbit(flags, actions, features, count, folder):
    """The C++ driver on its own binary cache. It takes gradient steps where we solve exactly."""
    from vowpalwabbit import Workspace

    def play():
        learner = Workspace(f"--quiet --cbify {actions} {flags} -c -d {data}")
        assert learner.get_weighted_examples() == count
        learner.finish()

    if not (data := folder / f"rounds-{actions}x{features}.txt").exists():
        contexts, clicks = rounds_of(count, actions, features)
        with data.open("w") as file:
            for (context,), paid in zip(contexts, clicks, strict=True):
                values = " ".join(f"{i}:{value:.4f}" for i, value in enumerate(context))
                print(f"{paid.argmax() + 1} | {values}", file=file)
        play()  # writes the cache
    return play
