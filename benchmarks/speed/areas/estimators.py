"""Off-policy evaluation: each estimator, `evaluate` on many shapes, and studies.

Our side is timed from plain arrays, so making and checking the `Log` counts.
"""

from functools import partial

from .. import estimator_peers as peers
from ..decision_files import SHIFTS, on_predictions, on_shape, on_table, slate_table, targets_table
from ..decisions import LEVELS, Shape, prices, slots
from ..jobs import Job

VW = "estimators.bandits (vw-estimators)"
USUAL, SMALL = Shape(), Shape(2, 3)
BANDWIDTH = 0.5
WEIGHTS = {"lambdas": [1.0, 10.0, 100.0, 1000.0]}
SHARES = {"lambdas": [0.001, 0.01, 0.1, 0.5]}
GROUPED = {"n_actions": Shape().actions}
# Each estimator that can take given predictions, with obp's class and its settings.
ESTIMATORS = {
    "ips": ("InverseProbabilityWeighting", {}),
    "snips": ("SelfNormalizedInverseProbabilityWeighting", {}),
    "dm": ("DirectMethod", {}),
    "dr": ("DoublyRobust", {}),
    "sndr": ("SelfNormalizedDoublyRobust", {}),
    "clipped_ips": ("InverseProbabilityWeightingTuning", WEIGHTS),
    "clipped_dr": ("DoublyRobustTuning", WEIGHTS),
    "switch_dr": ("SwitchDoublyRobustTuning", WEIGHTS),
    "shrinkage_dr": ("DoublyRobustWithShrinkageTuning", WEIGHTS),
    "subgaussian_ips": ("SubGaussianInverseProbabilityWeightingTuning", SHARES),
    "subgaussian_dr": ("SubGaussianDoublyRobustTuning", SHARES),
    "plain_average": ("ReplayMethod", {}),
    "marginal_ips": ("MarginalizedInverseProbabilityWeighting", GROUPED),
    "marginal_snips": ("SelfNormalizedMarginalizedInverseProbabilityWeighting", GROUPED),
    "balanced_ips": ("MultiLoggersBalancedInverseProbabilityWeighting", {}),
    "balanced_dr": ("MultiLoggersBalancedDoublyRobust", {}),
    "variance_weighted_ips": ("MultiLoggersWeightedInverseProbabilityWeighting", {}),
    "variance_weighted_dr": ("MultiLoggersWeightedDoublyRobust", {}),
    "optimal_baseline_ips": None,
    "off_cem": None,
}
GROUPING, POOLING = ("marginal", "off_cem"), ("balanced", "variance")
STRUCTURED = GROUPING + POOLING
SLATES = {
    "standard_ips": "SlateStandardIPS",
    "reward_interaction_ips": "SlateRewardInteractionIPS",
    "independent_ips": "SlateIndependentIPS",
    "cascade_dr": "SlateCascadeDoublyRobust",
}
KERNELS = {
    "kernel_ips": "KernelizedInverseProbabilityWeighting",
    "kernel_snips": "KernelizedSelfNormalizedInverseProbabilityWeighting",
    "kernel_dr": "KernelizedDoublyRobust",
}
MODELS = {
    "reward_model=logistic": ("logistic", Shape(), 10_000),
    "reward_model=boosting, 2 actions": ("boosting", SMALL, 2_000),
    "reward_model=forest, 2 actions": ("forest", SMALL, 500),
}
EXTRAS = {
    "estimators": [name for name in ESTIMATORS if not name.startswith(STRUCTURED)] + ["mrdr"],
    "intervals": "bootstrap",
    "quantiles": [0.5],
    "sequence": True,
}
SHAPES = {
    "evaluate": (Shape(), 10_000),
    "evaluate, 200 features": (Shape(10, 200, certain=True), 5_000),
    "evaluate, 1000 actions": (Shape(1000, 10, certain=True), 10_000),
    "evaluate, text context and user ids": (Shape(texts=True, certain=True), 20_000),
}


def as_log(log, *, context=True, **roles):
    import pandas as pd

    import banditlab as bl

    if context:
        roles["context"] = log.context
    if log.texts:
        texts = {name: log.texts[name] for name in LEVELS}
        roles["context"] = pd.DataFrame(log.context).add_prefix("x").assign(**texts)
        roles["user_id"] = log.texts["user_id"]
    columns = {"action": log.action, "reward": log.reward, "propensity": log.propensity}
    return bl.Log(**columns, actions=log.actions, **roles)


def given(names, rows, _folder):
    import pandas as pd

    import banditlab as bl
    from banditlab.logs import read_table

    log, roles = Shape(features=1).draw(rows), {}
    if names[0].startswith(GROUPING):
        roles = {"action_features": log.kinds, "logging_probabilities": log.logging}
    if names[0].startswith(POOLING):
        columns = dict.fromkeys(("propensity_0", "propensity_1"), log.propensity)
        roles = {"logger_id": log.logger_id, "other": read_table(pd.DataFrame(columns))}
    keywords = {"estimators": names, "reward_model": log.predictions}
    return lambda: bl.estimate(as_log(log, context=False, **roles), log.target, **keywords)


def fitted(function, shape, keywords, rows, _folder):
    import banditlab as bl

    log = shape.draw(rows)
    if is_given := keywords.get("reward_model") == "given":
        keywords = keywords | {"reward_model": log.predictions}
    return lambda: getattr(bl, function)(as_log(log, context=not is_given), log.target, **keywords)


def several_targets(rows, _folder):
    import numpy as np

    import banditlab as bl

    log = Shape().draw(rows)
    targets = {f"shifted {step}": np.roll(log.target, step, axis=1) for step in range(SHIFTS)}
    targets |= {"uniform": "uniform", "learner": bl.policies.LinUCB()}
    return lambda: bl.evaluate(as_log(log), targets)


def segments(rows, _folder):
    import banditlab as bl

    log = Shape(texts=True).draw(rows)
    return lambda: bl.evaluate(as_log(log), log.target, segments="country")


def slates(names, rows, _folder):
    import pandas as pd

    import banditlab as bl
    from banditlab.logs import read_table

    log, keywords = slots(rows), {"estimators": names, "factorised": True}

    def job():
        other = read_table(pd.DataFrame({"slate_id": log.slate_id}))
        whole = as_log(log, position=log.position, other=other)
        return bl.evaluate_slates(whole, log.target, **keywords)

    return job


def continuous(name, rows, _folder):
    import pandas as pd

    import banditlab as bl
    from banditlab.estimators.catalogue import CATALOGUE

    table = pd.DataFrame(prices(rows))
    keywords = {"estimators": type(CATALOGUE[name])(BANDWIDTH)} if name else {}
    return lambda: bl.evaluate_continuous(table, context=["x*"], **keywords)


def study(logs, _folder):
    import banditlab as bl

    parts = bl.environments.Logistic(10, 5), bl.policies.Uniform(), bl.policies.Softmax(0.2)
    sizes = {"rows": 10_000, "replications": logs, "n_jobs": 1}
    return lambda: bl.study(*parts, estimators=["ips", "dm", "dr"], **sizes)


def study_command(logs, _folder):
    world = ["environments.actions=10", "environments.features=5", "rows=[10000]"]
    policies = ["logger=uniform", "target=softmax", "target.temperature=0.2"]
    return [
        "study",
        *world,
        *policies,
        "estimators=[ips,dm,dr]",
        f"replications={logs}",
        "n_jobs=1",
    ]


def ranking(problems, _folder):
    import banditlab as bl

    return lambda: bl.rank_estimators(problems, replications=5, n_jobs=1)


def ranking_command(problems, _folder):
    return ["study", f"problems={problems}", "replications=5", "n_jobs=1"]


def point_estimates(name, names, theirs):
    kinds = {"grouped": name.startswith(GROUPING), "pooled": name.startswith(POOLING)}
    shell = on_predictions({"estimators": names}, **kinds)
    return Job(name, 100_000, partial(given, names), peers=theirs or {}, **shell)


def estimating(name, rows, keywords, peer=None):
    ours, theirs = partial(fitted, "estimate", USUAL, keywords), {"obp": peer} if peer else {}
    return Job(name, rows, ours, peers=theirs, **on_shape(USUAL, keywords))


def evaluating(name, rows, keywords, shape=USUAL, *, theirs=None):
    is_given = keywords.get("reward_model") == "given"
    shell = on_predictions(keywords) if is_given else on_shape(shape, keywords)
    ours = partial(fitted, "evaluate", shape, keywords)
    return Job(name, rows, ours, peers=theirs or {}, **shell)


def on_slates(name, rows, theirs):
    names = None if name == "slates" else [name]
    words = ["slates", "context=[x*]", "factorised=true", *[f"estimators=[{name}]"] * bool(names)]
    return Job(name, rows, partial(slates, names), peers=theirs, **on_table(slate_table, *words))


def on_prices(name, peer=None):
    words = [f"estimators=[{name}]", f"estimators.{name}.bandwidth={BANDWIDTH}"] if peer else []
    theirs = {"obp": partial(peers.kernel, peer, BANDWIDTH)} if peer else {}
    shell = on_table(prices, "continuous", "context=[x*]", *words)
    return Job(name, 20_000, partial(continuous, peer and name), peers=theirs, **shell)


def beside_obp(model, shape=USUAL):
    return {"obp": partial(peers.evaluation, shape, model)}


TEN_TARGETS = (
    *("evaluate", "context=[x*]", "targets=[uniform,linucb]"),
    f"target.column=[{','.join(f'shifted{step}' for step in range(SHIFTS))}]",
)
GIVEN = {"reward_model": "given"}
JOBS = [
    *(
        point_estimates(name, [name], peer and {"obp": partial(peers.given, [peer[0]], peer[1])})
        for name, peer in ESTIMATORS.items()
    ),
    point_estimates(
        "ips, snips, dm and dr",
        ["ips", "snips", "dm", "dr"],
        {"obp": partial(peers.given, peers.FOUR, {})},
    ),
    point_estimates("headline", ["headline"], {VW: partial(peers.streamed, "cressieread")}),
    estimating("mrdr", 20_000, {"estimators": "mrdr"}, peers.mrdr),
    estimating("classifier_ips", 5_000, {"estimators": "classifier_ips"}, peers.classifier_ips),
    estimating("adaptive_dr", 20_000, {"estimators": "adaptive_dr"}),
    estimating("past_only_dr", 20_000, {"estimators": "past_only_dr"}),
    estimating(
        "estimate_propensity",
        5_000,
        {"estimators": "ips", "estimate_propensity": True},
        peers.estimated_propensities,
    ),
    *(
        evaluating(name, rows, {}, shape, theirs=beside_obp("ridge", shape))
        for name, (shape, rows) in SHAPES.items()
    ),
    evaluating(
        "evaluate, 2 actions, 3 features", 20_000, {}, SMALL, theirs=beside_obp("ridge", SMALL)
    ),
    evaluating("evaluate, 1000 actions, 200 features", 10_000, {}, Shape(1000, 200, certain=True)),
    evaluating("evaluate, 100,000 actions", 20_000, {}, Shape(100_000, 3, certain=True)),
    evaluating("evaluate, 1000 probabilities a row", 2_000, {}, Shape(1000)),
    evaluating("evaluate, 14 estimators and every extra", 10_000, EXTRAS),
    Job("evaluate, 10 targets", 20_000, several_targets, **on_table(targets_table, *TEN_TARGETS)),
    Job("segments, 40", 20_000, segments, **on_shape(Shape(texts=True), {"segments": "country"})),
    *(
        evaluating(name, rows, {"reward_model": model}, shape, theirs=beside_obp(model, shape))
        for name, (model, shape, rows) in MODELS.items()
    ),
    evaluating("reward_model=action_means", 20_000, {"reward_model": "action_means"}),
    evaluating(
        "intervals=bootstrap",
        100_000,
        GIVEN | {"intervals": "bootstrap"},
        theirs=beside_obp("given"),
    ),
    evaluating(
        "sequence", 100_000, GIVEN | {"sequence": True}, theirs={VW: partial(peers.streamed, "cs")}
    ),
    evaluating("quantiles", 100_000, GIVEN | {"quantiles": [0.5, 0.9]}),
    evaluating("confounder_odds", 100_000, GIVEN | {"confounder_odds": 2}),
    *(on_slates(name, 9_000, {"obp": partial(peers.slate, peer)}) for name, peer in SLATES.items()),
    on_slates("pseudo_inverse", 90_000, {VW: peers.pseudo_inverse}),
    on_slates("slates", 9_000, {}),
    *(on_prices(name, peer) for name, peer in KERNELS.items()),
    on_prices("continuous"),
    Job("study, logs of 10,000 rows", 10, study, study_command, {"obp": peers.study}),
    Job("rank_estimators, problems", 2, ranking, ranking_command, small=1),
]
