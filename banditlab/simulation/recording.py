"""Play a policy and keep its decisions as a log."""

from collections.abc import Iterable
from typing import Any

import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray

from banditlab.core.arrays import allocate, release
from banditlab.environments import Environment
from banditlab.logs import Log
from banditlab.simulation.player import Player
from banditlab.simulation.rounds import Rounds


def record_log(
    environment: Environment,
    player: Player,
    blocks: Iterable[Rounds],
    rows: int,
    rng: Generator,
    *,
    learning: bool,
) -> Log:
    """The log of `player` on `blocks`, which hold `rows` rounds in all."""
    columns: dict[str, NDArray[Any]] = {}
    start, fixed_features = 0, None
    shown = player.problem.features - environment.hidden_features()
    for rounds in blocks:
        played = player.play(rounds, rng, learning=learning, record=True)
        block, features = rounds.block, rounds.block.action_features
        if features is not None and features.ndim == 2:
            fixed_features, features = features, None
        parts = {
            "action": played.decisions.actions,
            "reward": played.decisions.rewards,
            "propensity": played.decisions.propensities,
            "logging_probabilities": played.chances,
            "context": rounds.offers.contexts[:, :shown],
            "eligible": block.eligible,
            "candidate_features": features,
            "user_id": block.users,
        }
        for role, part in parts.items():
            if part is not None:
                if role not in columns:
                    columns[role] = allocate((rows, *part.shape[1:]), part.dtype)
                columns[role][start : start + len(rounds)] = part
        start += len(rounds)
        release()
    roles: dict[str, Any] = dict(columns)
    if (ids := environment.action_ids()) is not None:
        roles["action"] = pd.Categorical.from_codes(columns["action"], pd.Index(ids))
        roles["actions"] = ids
    if (names := environment.feature_names()) is not None:
        roles["context"] = pd.DataFrame(columns["context"], columns=list(names)[:shown], copy=False)
    return Log(**roles, action_features=fixed_features, adaptive=learning)
