"""Every environment, writing a log of uniform play. The command plays it, or studies two."""

from functools import partial

from ..jobs import Job
from ..presets import made, names_in

ROWS = 100_000
WIDE = ("action_features", "classification", "clustered", "sparse", "sparse_actions")
WITH_OWN_LOGGER = ("continuous_prices", "slates")


def drawn(name, shape, rows, _folder):
    import banditlab as bl

    world = made("environments", name, **shape)
    if name in WITH_OWN_LOGGER:
        return lambda: world.table(rows)
    return lambda: bl.draw_log(world, bl.policies.Uniform(), rounds=rows)


def command(name, shape, rows, _folder):
    words = [f"environments={name}", *(f"environments.{key}={n}" for key, n in shape.items())]
    if name in WITH_OWN_LOGGER:
        return ["study", *words, f"rows=[{rows}]", "replications=2"]
    return ["simulate", *words, "policies=uniform", f"rounds={rows}", "replications=1"]


def obp(name, shape, rows, _folder):
    from obp import dataset

    clicks = name == "logistic"
    world = dataset.SyntheticBanditDataset(
        n_actions=shape.get("actions", 10),
        dim_context=shape.get("features", 10),
        reward_type="binary" if clicks else "continuous",
        reward_function=dataset.logistic_reward_function
        if clicks
        else dataset.linear_reward_function,
        beta=0.0,
    )
    return lambda: world.obtain_batch_bandit_feedback(rows)


def job(name, **shape):
    rows = ROWS // 20 if name in WIDE or max(shape.values(), default=0) > 100 else ROWS
    title = f"{name}, {shape['actions']} x {shape['features']}" if shape else name
    peers = {"obp": partial(obp, name, shape)} if name in ("linear", "logistic") else {}
    return Job(title, rows, partial(drawn, name, shape), partial(command, name, shape), peers)


JOBS = [
    *map(job, names_in("environments")),
    *(job("logistic", actions=k, features=d) for k, d in ((2, 3), (2, 200), (1000, 3))),
]
