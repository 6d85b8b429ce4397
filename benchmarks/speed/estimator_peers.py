"""The estimators' jobs in Open Bandit Pipeline and vw-estimators.

Where we tune a ridge for each action on five folds, obp does less: one plain ridge on three. A
scikit-learn model is the same on both sides, with a copy for each action and five folds. Our
forests share trees between folds and our logistic model has its own solver; obp can do neither.
"""

import numpy as np

from .decisions import KINDS, SLOTS, Shape, prices, slots

FOLDS = {"n_folds": 3, "random_state": 0}
RESAMPLES = 100  # obp's default, against our 2,000
FOUR = (
    "InverseProbabilityWeighting",
    "SelfNormalizedInverseProbabilityWeighting",
    "DirectMethod",
    "DoublyRobust",
)


def _feedback(log):
    feedback = {"action": log.action, "reward": log.reward, "pscore": log.propensity}
    return feedback | {"position": None, "context": log.context, "stratum_idx": log.logger_id}


def _for_each_action(model, actions):
    """obp appends an indicator of the action to the context, and fits one model."""
    from sklearn.base import BaseEstimator, clone, is_classifier

    class Copies(BaseEstimator):
        def fit(self, inputs, rewards):
            marks = inputs[:, -actions:].T > 0
            self.copies = [clone(model).fit(inputs[m, :-actions], rewards[m]) for m in marks]

        def predict(self, inputs):  # it asks for one action at a time
            copy, context = self.copies[inputs[0, -actions:].argmax()], inputs[:, :-actions]
            return (
                copy.predict_proba(context)[:, 1] if is_classifier(copy) else copy.predict(context)
            )

    return Copies()


def _predictions(log, model=None, target=None, **settings):
    from obp import ope
    from sklearn.linear_model import Ridge

    base = Ridge() if model is None else _for_each_action(model, log.actions)
    columns, folds = (
        (log.context, log.action, log.reward, log.propensity),
        3 if model is None else 5,
    )
    fitted = ope.RegressionModel(base, log.actions, **settings)
    return fitted.fit_predict(*columns, action_dist=target, n_folds=folds, random_state=0)


def given(names, settings, rows, _folder):
    """Point estimates from given predictions."""
    from obp import ope

    log = Shape(features=1).draw(rows)
    estimators = [getattr(ope, name)(**settings) for name in names]
    feedback, peer = _feedback(log), ope.OffPolicyEvaluation
    if names[0].startswith("MultiLoggers"):
        peer = ope.MultiLoggersOffPolicyEvaluation
    by_logger = np.column_stack([log.propensity] * 2)
    target, predictions = log.target[:, :, None], log.predictions[:, :, None]
    if "Marginalized" in names[0]:  # obp's usual entry fails on a known embedding
        kinds = np.eye(KINDS)[log.kinds[:, 0], :, None]
        columns = log.reward, log.action, log.kinds[log.action], log.logging[:, :, None], target
        return lambda: estimators[0].estimate_policy_value(*columns, p_e_a=kinds)

    def job():
        if "Balanced" in names[0]:  # both sides start from each logger's propensities
            feedback["pscore_avg"] = by_logger @ (np.bincount(log.logger_id) / rows)
        return peer(feedback, estimators).estimate_policy_values(target, predictions)

    return job


def mrdr(rows, _folder):
    from obp import ope

    log = Shape().draw(rows)
    target = log.target[:, :, None]
    peer = ope.OffPolicyEvaluation(_feedback(log), [ope.DoublyRobust()])
    return lambda: peer.estimate_policy_values(
        target, _predictions(log, target=target, fitting_method="mrdr")
    )


def _boosting(**settings):
    from sklearn.ensemble import HistGradientBoostingClassifier

    return HistGradientBoostingClassifier(min_samples_leaf=40, early_stopping=False, **settings)


def classifier_ips(rows, _folder):
    from obp import ope

    log = Shape().draw(rows)
    target, model = (
        log.target[:, :, None],
        _boosting(max_iter=16, learning_rate=0.3, max_leaf_nodes=8),
    )
    weigher = ope.ImportanceWeightEstimator(model, log.actions, calibration_cv=1)
    peer = ope.OffPolicyEvaluation(_feedback(log), [ope.BalancedInverseProbabilityWeighting()])

    def job():
        weights = weigher.fit_predict(log.context, log.action, target, **FOLDS)
        return peer.estimate_policy_values(target, estimated_importance_weights=weights)

    return job


def estimated_propensities(rows, _folder):
    from obp import ope

    log = Shape().draw(rows)
    model = _boosting(max_iter=60, max_leaf_nodes=int(np.clip(rows // 625, 3, 31)))
    estimator = ope.InverseProbabilityWeighting(use_estimated_pscore=True)
    peer = ope.OffPolicyEvaluation(_feedback(log), [estimator])

    def job():
        fitted = ope.PropensityScoreEstimator(model, log.actions)  # it calibrates, as we do
        found = fitted.fit_predict(log.context, log.action, **FOLDS)
        return peer.estimate_policy_values(log.target[:, :, None], estimated_pscore=found)

    return job


def evaluation(shape, model, rows, _folder):
    """A reward model, and the four estimates with intervals. It cannot allow for users."""
    import pandas as pd
    from obp import ope
    from sklearn import ensemble, linear_model

    models = {
        "boosting": ensemble.HistGradientBoostingRegressor(),
        "forest": ensemble.RandomForestRegressor(min_samples_leaf=10),
        "logistic": linear_model.LogisticRegression(),
    }
    log, estimators = shape.draw(rows), [getattr(ope, name)() for name in FOUR]
    numbers = log.context

    def job():
        if log.texts:
            marks = pd.get_dummies(pd.DataFrame(log.texts)[["country", "device"]])
            log.context = np.column_stack([numbers, marks])
        target = (np.eye(log.actions)[log.target] if shape.certain else log.target)[:, :, None]
        is_given = model == "given"
        fitted = log.predictions[:, :, None] if is_given else _predictions(log, models.get(model))
        peer = ope.OffPolicyEvaluation(_feedback(log), estimators)
        return peer.estimate_intervals(target, fitted, n_bootstrap_samples=RESAMPLES)

    return job


def slate(name, rows, _folder):
    from obp import ope
    from sklearn.linear_model import Ridge

    log = slots(rows)
    sizes = {"n_unique_action": log.actions} if "Robust" in name else {}
    estimator = getattr(ope, name)(SLOTS, **sizes)
    ours = {}
    for stem, own in (("pscore", log.propensity), ("evaluation_policy_pscore", log.chance)):
        through = own.reshape(-1, SLOTS).cumprod(axis=1)
        ours |= {f"{stem}_item_position": own, f"{stem}_cascade": through.ravel()}
        ours[stem] = through[:, -1].repeat(SLOTS)
    ours |= {key: getattr(log, key) for key in ("slate_id", "position", "action", "reward")}
    ours["evaluation_policy_action_dist"] = log.target.ravel()

    def job():
        if sizes:
            keys = "action", "reward", "pscore_cascade", "evaluation_policy_pscore_cascade"
            model = ope.SlateRegressionModel(Ridge(), SLOTS, log.actions)
            columns = (ours[key] for key in keys)
            ours["q_hat"] = model.fit_predict(log.context[::SLOTS], *columns, log.target.ravel())
        return estimator.estimate_interval(**ours, n_bootstrap_samples=RESAMPLES)

    return job


def kernel(name, bandwidth, rows, _folder):
    from obp import ope
    from sklearn.linear_model import Ridge

    log, estimator = prices(rows), getattr(ope, name)("epanechnikov", bandwidth)
    ours = {"reward": log["reward"], "pscore": log["propensity"]}
    ours["action_by_behavior_policy"] = log["action"]
    ours["action_by_evaluation_policy"] = log["target_action"]

    def job():
        if "Robust" in name:  # obp has no model for this, so it gets the cheapest there is
            context = [log[f"x{index}"] for index in range(3)]
            seen, wanted = (np.c_[(*context, log[key])] for key in ("action", "target_action"))
            fitted = Ridge().fit(seen, log["reward"]).predict(wanted)
            ours["estimated_rewards_by_reg_model"] = fitted
        return estimator.estimate_interval(**ours, n_bootstrap_samples=RESAMPLES)

    return job


def study(logs, _folder):
    from obp import ope
    from obp.dataset import SyntheticBanditDataset, logistic_reward_function
    from scipy.special import softmax
    from sklearn.linear_model import LogisticRegression

    def job():
        world = SyntheticBanditDataset(10, 5, reward_function=logistic_reward_function)
        estimators = [ope.InverseProbabilityWeighting(), ope.DirectMethod(), ope.DoublyRobust()]
        for _ in range(logs):
            feedback = world.obtain_batch_bandit_feedback(10_000)
            columns = [feedback[key] for key in ("context", "action", "reward")]
            ope.OffPolicyEvaluation(feedback, estimators).estimate_policy_values(
                softmax(5 * feedback["expected_reward"], axis=1)[:, :, None],
                ope.RegressionModel(LogisticRegression(), 10).fit_predict(*columns, **FOLDS),
            )

    return job


def streamed(module, rows, _folder):
    """An interval of vw-estimators, which is fed a row at a time."""
    from estimators.bandits import cressieread, cs

    log = Shape(features=1).draw(rows)
    columns = log.propensity, log.reward, log.target[np.arange(rows), log.action]
    examples = np.column_stack(columns).tolist()

    def job():
        interval = {"cs": cs, "cressieread": cressieread}[module].Interval()
        for example in examples:
            interval.add_example(*example)
        return interval.get()

    return job


def pseudo_inverse(rows, _folder):
    from estimators.slates import gaussian

    log = slots(rows)
    logging, reward, target = (
        c.reshape(-1, SLOTS) for c in (log.propensity, log.reward, log.chance)
    )
    examples = list(
        zip(logging.tolist(), reward.sum(axis=1).tolist(), target.tolist(), strict=True)
    )

    def job():
        interval = gaussian.Interval()
        for example in examples:
            interval.add_example(*example)
        return interval.get()

    return job
