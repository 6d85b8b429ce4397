"""Which setting is best, and which policy beats which, on replications that share their draws."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from banditlab.core.arrays import Floats
from banditlab.experiments.store import Json

LEVEL = 0.95
FEWEST_TO_SPLIT = 4  # replications: two to choose, and two to give an interval


@dataclass(frozen=True)
class Contest:
    """How a command's cells score their policies or estimators in each replication."""

    table: str
    series: str
    measure: str
    score: Callable[[Floats, Json], Floats]  # from `column`, and the cell's result
    column: str
    tuning: tuple[str, ...]  # keys that change a contender; the others change the problem
    within: tuple[str, ...] = ()  # columns that split a cell into several problems
    lower_is_better: bool = True

    def is_tuning(self, key: str) -> bool:
        return key.partition(".")[0] in self.tuning


def _as_is(values: Floats, result: Json) -> Floats:
    return values


def _squared_error(values: Floats, result: Json) -> Floats:
    return np.square(values - float(result["true_value"]))


CONTESTS = {
    "simulate": Contest("replications", "policy", "regret", _as_is, "regret", ("policies",)),
    "replay": Contest(
        "replications", "policy", "mean_reward", _as_is, "mean_reward", ("policies",), (), False
    ),
    "study": Contest(
        "estimates",
        "estimator",
        "squared_error",
        _squared_error,
        "value",
        ("estimators", "reward_model"),
        ("rows",),
    ),
}


class Contender(NamedTuple):
    name: str
    setting: str
    scores: Floats  # one a replication


def contenders(contest: Contest, cells: Iterable[tuple[Json, Json]]) -> dict[Any, list[Contender]]:
    """From the swept values and the contents of cells that pose one problem, by `within`."""
    found: dict[Any, dict[tuple[str, str], Contender]] = defaultdict(dict)
    for values, cell in cells:
        if contest.table not in cell["tables"]:  # a ranking keeps no single estimates
            continue
        table, rows = cell["tables"][contest.table], defaultdict(list)
        scores = contest.score(np.array(table[contest.column], float), cell["result"])
        names = zip(*(table[name] for name in (contest.series, *contest.within)), strict=True)
        for row, name in enumerate(names):
            rows[name].append(row)
        for (series, *part), places in rows.items():
            own = [k for k in values if contest.is_tuning(k) and _tunes(k, series, cell["config"])]
            setting = " ".join(f"{key.split('.', 2)[-1]}={values[key]}" for key in own)
            found[tuple(part)][series, setting] = Contender(series, setting, scores[places])
    return {part: list(entries.values()) for part, entries in found.items()}


def _tunes(key: str, series: str, config: Json) -> bool:
    group, _, rest = key.partition(".")
    if group not in ("policies", "estimators"):
        return True
    member, _, setting = rest.partition(".")
    node = config[group].get(member)
    return bool(node) and setting != "label" and series == (node.get("label") or member)


def judge(contest: Contest, entries: list[Contender]) -> tuple[list[Json], list[Json]]:
    """Each name's best setting, and the paired differences.

    If there is a choice to make, the first half of the replications makes it and only the second
    half is reported: the least of many noisy means is too low.
    """
    rivals = defaultdict(list)
    for entry in entries:
        rivals[entry.name].append(entry)
    for name, group in rivals.items():
        if len(group) > 1 and all(np.array_equal(e.scores, group[0].scores, True) for e in group):
            rivals[name] = [group[0]._replace(setting="any")]
    count = min(len(entry.scores) for entry in entries)
    has_choice = any(len(group) > 1 for group in rivals.values())
    if has_choice and count < FEWEST_TO_SPLIT:
        return [], []
    choosing = slice(count // 2 if has_choice else 0)
    held_out = slice(choosing.stop, count)

    def loss(entry: Contender) -> float:
        mean = float(entry.scores[choosing].mean())
        return math.inf if math.isnan(mean) else mean if contest.lower_is_better else -mean

    winners = [min(group, key=loss) if has_choice else group[0] for group in rivals.values()]
    best = [
        {contest.series: winner.name, "setting": winner.setting}
        | _mean(contest.measure, winner.scores[held_out], 1)
        | {"settings_tried": len(rivals[winner.name])}
        for winner in winners
    ]
    losers = [(e, winner) for winner in winners for e in rivals[winner.name] if e is not winner]
    families = list(combinations(winners, 2)), losers
    return best, [row for pairs in families for row in _differences(contest, pairs, held_out)]


def _differences(
    contest: Contest, pairs: list[tuple[Contender, Contender]], replications: slice
) -> Iterator[Json]:
    for one, other in pairs:
        gaps = one.scores[replications] - other.scores[replications]
        found = _mean("difference", gaps, len(pairs))
        below, above = found["difference_high"] < 0, found["difference_low"] > 0
        better, worse = (below, above) if contest.lower_is_better else (above, below)
        yield {
            contest.series: one.name,
            "setting": one.setting,
            "against": other.name,
            "against_setting": other.setting,
            **found,
            "verdict": "better" if better else "worse" if worse else "cannot_tell",
        }


def _mean(name: str, scores: Floats, intervals: int) -> Json:
    scores = scores[np.isfinite(scores)]
    low, high = interval_of_mean(scores, intervals)
    mean = float(scores.mean()) if len(scores) else math.nan
    return {name: mean, f"{name}_low": low, f"{name}_high": high, "scored_on": len(scores)}


def interval_of_mean(scores: Floats, intervals: int = 1) -> tuple[float, float]:
    """A t interval, stretched on the side of the long tail, and wide enough that this many of them
    hold together (Bonferroni).

    Regret is skewed when a policy now and then locks on to a wrong action, and so are squared
    errors. Ten such replications give a plain t interval a coverage of 85%.
    """
    if (count := len(scores)) < 2:
        return math.nan, math.nan
    mean, spread = float(scores.mean()), float(scores.std(ddof=1))
    below = above = t = _quantile(count - 1, intervals)
    if count > 2 and spread > 0:
        skew = float(np.sum(((scores - mean) / spread) ** 3)) * count / (count - 1) / (count - 2)
        if abs(a := skew / (6 * math.sqrt(count))) > 1e-9:
            # The inverse of a + t + 2at² + 4a²t³/3, a cubic that takes the skew out of t.
            upper, lower = ((math.cbrt(1 + 6 * a * (q - a)) - 1) / (2 * a) for q in (t, -t))
            below, above = max(t, upper), max(t, -lower)
    std_error = spread / math.sqrt(count)
    return mean - below * std_error, mean + above * std_error


@cache
def _quantile(freedom: int, intervals: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - (1 - LEVEL) / (2 * intervals)))
