"""Every policy, for one replication. Our times include drawing the rounds and adding up regret."""

from functools import partial

from .. import policy_peers
from ..jobs import Job
from ..presets import made, names_in

ROUNDS = 20_000
SLOW = {"kernel_ucb": 2_000, "tree_squarecb": 1_000}
SHAPES = ((2, 3), (2, 200), (1000, 3), (1000, 200))  # actions and features
WORLDS = {
    **dict.fromkeys(("linucb", "thompson", "epsilon_greedy"), "linear"),
    **dict.fromkeys(
        ("shared_linucb", "shared_thompson", "dr_thompson", "dr_lasso"), "action_features"
    ),
}
# MABWiser and contextualbandits were slower than these wherever they had the policy.
PEERS = {
    "beta_thompson": {"obp": "BernoulliTS"},
    "bootstrap_thompson": {"vowpalwabbit": "--bag 16"},
    "epsilon_greedy": {"jax": "epsilon_greedy", "vowpalwabbit": "--epsilon 0.05"},
    "exp3": {"river": "Exp3"},
    "greedy": {"vowpalwabbit": "--epsilon 0"},
    "linucb": {"jax": "linucb"},
    "logistic_thompson": {"obp": "LogisticTS"},
    "logistic_ucb": {"obp": "LogisticUCB"},
    "softmax": {"vowpalwabbit": "--cb_explore_adf --softmax --lambda 10"},
    "squarecb": {"vowpalwabbit": "--cb_explore_adf --squarecb"},
    "thompson": {"jax": "thompson"},
    "ucb1": {"river": "UCB"},
    "uniform": {"river": "RandomPolicy"},
}


def simulation(policy, world, rounds, **options):
    import banditlab as bl

    return lambda: bl.simulate(world, policy, rounds=rounds, replications=1, **options)


def job(name, actions=10, features=10, rounds=None, **options):
    world = WORLDS.get(name, "logistic")
    shape = {"actions": actions, "action_features" if "action" in world else "features": features}
    words = [f"environments.{key}={value}" for key, value in shape.items()]
    words += [f"{key}={value}" for key, value in options.items()]

    def python(size, _folder):
        parts = made("policies", name), made("environments", world, **shape)
        return simulation(*parts, size, **options)

    def command(size, _folder):
        chosen = [f"policies={name}", f"environments={world}"]
        return ["simulate", *chosen, *words, f"rounds={size}", "replications=1"]

    peers = {
        peer: partial(getattr(policy_peers, peer), setting, actions, features)
        for peer, setting in PEERS.get(name, {}).items()
        if not options
    }
    title = [name] + [f"{actions} x {features}"] * ((actions, features) != (10, 10))
    title += words[len(shape) :]
    return Job(
        ", ".join(title), rounds or SLOW.get(name, ROUNDS), python, command, peers, patience=0.3
    )


def own_policy(compiled, rounds, _folder):
    from ..own_policies import OwnEXP3

    return simulation(OwnEXP3(compiled), made("environments", "logistic"), rounds)


def logging_job(name, actions=10, rounds=ROUNDS):
    def python(size, _folder):
        import banditlab as bl

        policy, world = made("policies", name), made("environments", "logistic", actions=actions)
        return lambda: bl.draw_log(world, policy, rounds=size)

    def command(size, _folder):
        chosen = [f"policies={name}", "environments=logistic", f"environments.actions={actions}"]
        return ["simulate", *chosen, f"rounds={size}", "replications=1", "log=true"]

    title = f"{name}, with a log" + f" of {actions} actions" * (actions != 10)
    return Job(title, rounds, python, command)


def write_log(rows, folder):
    import banditlab as bl

    log = bl.draw_log(bl.environments.Logistic(), bl.policies.Uniform(), rounds=rows)
    bl.write_log(log, folder / "uniform.parquet")


def replay(_rows, folder):
    import banditlab as bl

    log = bl.read_log(folder / "uniform.parquet")
    return lambda: bl.replay(log, bl.policies.LinUCB())


def replay_command(_rows, folder):
    return ["replay", f"log={folder / 'uniform.parquet'}", "policies=linucb"]


JOBS = [
    *map(job, names_in("policies")),
    *(
        job(name, *shape, rounds=200 if min(shape) > 100 else 5_000)
        for name in ("linucb", "thompson", "epsilon_greedy")
        for shape in SHAPES
    ),
    job("dr_thompson", 1000, 3, rounds=200),
    logging_job("thompson"),
    logging_job("thompson", 1000, rounds=200),
    logging_job("beta_thompson"),
    job("linucb", batch=100, delay=1000),
    Job("a user's exp3, with Numba", ROUNDS, partial(own_policy, True)),
    Job("a user's exp3, in NumPy", ROUNDS, partial(own_policy, False)),
    Job("replay of linucb", 100_000, replay, replay_command, write=write_log),
]
