"""What policies learn from before a simulation's first round."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.random import Generator

from banditlab.core.arrays import Floats, Ints, chunks
from banditlab.core.errors import InputError, counted, listed
from banditlab.environments import Environment
from banditlab.logs import Log
from banditlab.policies import Problem, Uniform
from banditlab.simulation.logged import candidates_in, decisions_in
from banditlab.simulation.loops import Decisions, Offers
from banditlab.simulation.player import Player
from banditlab.simulation.rounds import draw_rounds, make_offers, problem_of

Lessons = Iterator[tuple[Offers, Decisions]]


def uniform_lessons(count: int, world: Environment, truth: Generator, rng: Generator) -> Lessons:
    world_rng, policy_rng = rng.spawn(2)
    for rounds in draw_rounds(world.for_warm_start(), truth, world_rng, count):
        player = Player(Uniform(), problem_of(rounds.offers))
        yield rounds.offers, player.play(rounds, policy_rng, record=True).decisions


def logged_lessons(log: Log, world: Environment, problem: Problem) -> Lessons:
    """A log's rows in the world's terms: its actions by id, and its features by name, unscaled."""
    ids = world.action_ids() or range(problem.actions)
    columns = log.match_actions(ids)
    numbers = np.full(len(log.actions), -1, np.int64)
    numbers[columns[columns >= 0]] = np.flatnonzero(columns >= 0)
    if (numbers < 0).any():
        raise InputError(
            f"The warm start has actions that the world lacks: {listed(log.actions[numbers < 0])}. "
            f"The world's are {listed(ids)}."
        )
    names = list(world.feature_names() or (f"x{i}" for i in range(problem.features)))
    if missing := [name for name in names if name not in log.context]:
        raise InputError(
            f"The warm start's context lacks this world's {listed(missing)}. "
            "Give a log with those columns, or a number of random rounds."
        )
    if world.feature_names() is None and (beyond := f"x{problem.features}") in log.context:
        raise InputError(
            f"The warm start has a feature {beyond}, so it is from a world with more features than "
            "this one. Use the settings that made the log."
        )
    for chunk in chunks(len(log), problem.cells):
        rows, eligible = np.arange(chunk.start, chunk.stop), None
        if log.eligible is not None:
            eligible = np.zeros((len(rows), problem.actions), bool)
            eligible[:, numbers] = log.eligible[rows].toarray()
        contexts = _numbers(log.context.iloc[chunk][names])
        features = _action_features(log, rows, numbers, problem)
        logged = decisions_in(log, rows)
        decisions = logged._replace(actions=numbers[logged.actions])
        yield make_offers(problem.actions, contexts, features, eligible), decisions


def _action_features(log: Log, rows: Ints, numbers: Ints, problem: Problem) -> Floats | None:
    if not (due := problem.action_features):
        return None
    features = np.zeros((len(rows), problem.actions, due))
    fixed, changing = log.action_features, log.candidate_features
    if changing is not None and changing.shape[1] == due:
        owners, actions, table = candidates_in(log, rows)
        features[owners, numbers[actions]] = _numbers(table)
    elif fixed is not None and fixed.shape[1] == due:
        features[:, numbers] = _numbers(fixed)
    else:
        raise InputError(f"The warm start lacks this world's {counted(due, 'action feature')}.")
    return features


def _numbers(table: pd.DataFrame) -> Floats:
    for name, column in table.items():
        if column.dtype.kind not in "fiub" or column.isna().any():
            raise InputError(f"The warm start's {name!r} has text or blanks. It must hold numbers.")
    return table.to_numpy(float)
