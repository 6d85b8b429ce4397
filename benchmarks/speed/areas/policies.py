"""Every policy, on the linear environment."""

from functools import partial

from ..jobs import Job


def simulation(policy, rounds, _folder):
    import banditlab as bl

    world = bl.environments.Linear()
    return lambda: bl.simulate(world, getattr(bl.policies, policy)(), rounds=rounds, replications=1)


def command(name, rounds, _folder):
    return ["simulate", f"policies=[{name}]", f"rounds={rounds}", "replications=1"]


JOBS = [Job("linucb", 100_000, partial(simulation, "LinUCB"), partial(command, "linucb"))]
