"""What studies share: from one simulated log to each estimator's answer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats
from banditlab.environments import Scenario
from banditlab.estimators import Estimator, Terms
from banditlab.estimators.candidates import Candidate
from banditlab.estimators.chances import Dense
from banditlab.estimators.reward_models import NoModel, make_reward_model
from banditlab.estimators.structured.continuous_logs import continuous_terms
from banditlab.estimators.structured.slate_logs import SlateOptions, slate_terms
from banditlab.estimators.weighing import Weigher
from banditlab.logs import Log, read_log, read_table


def terms_on_log(
    log: Log, chances: Floats, estimators: Sequence[Estimator], reward_model: Any, seed: int
) -> list[Terms]:
    """Each estimator's terms, for a target given as rows x actions."""
    actions = chances.shape[1]
    candidate = Candidate(
        lambda part: Dense(part.stop - part.start, actions, chances[part]), actions
    )
    use_model = any(estimator.uses_model for estimator in estimators)
    model = make_reward_model(reward_model, log, seed) if use_model else NoModel()
    weighed = Weigher(log, model, reward_model, seed).weigh(candidate)
    return [estimator.terms_of(weighed) for estimator in estimators]


def terms_on_table(
    scenario: Scenario,
    table: pd.DataFrame,
    estimators: Sequence[Estimator],
    reward_model: Any,
    seed: int,
) -> list[Terms]:
    """The same for a scenario's table, which is read as a user's would be."""
    options = SlateOptions(reward_model=reward_model, seed=seed)
    use_model, reading = any(estimator.uses_model for estimator in estimators), {"context": ["x*"]}
    terms: Terms
    if scenario.setting == "slates":
        terms, _ = slate_terms(read_log(table, **reading), None, options, use_model=use_model)
    else:
        terms, _ = continuous_terms(table, "target_action", reading, options, use_model=use_model)
    return [terms] * len(estimators)


def taking_turns(logs: Sequence[Log], names: Sequence[str]) -> Log:
    """One log from several loggers' logs of the same rounds, a row from each in turn."""
    rows = np.arange(len(logs[0]))
    turn = rows % len(logs)
    codes = np.array([log.action.codes for log in logs])[turn, rows]
    chances = np.array([log.logging_probabilities for log in logs])
    columns = {
        f"propensity_{name}": own[rows, codes] for name, own in zip(names, chances, strict=True)
    }
    return logs[0].replace(
        action=pd.Categorical.from_codes(codes, logs[0].actions),
        reward=np.array([log.reward for log in logs])[turn, rows],
        propensity=None,
        logging_probabilities=chances[turn, rows],
        logger_id=pd.Categorical.from_codes(turn, pd.Index(names)),
        other=read_table(pd.DataFrame(columns)),
    )
