"""Choices among items: what a change of price, or an item's removal, would do."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from banditlab.core.arrays import Floats, Ints
from banditlab.core.errors import InputError, counted, listed
from banditlab.core.linear_models import rows_of
from banditlab.core.regression import Moments, independent, sums_by
from banditlab.effects.base import Design, EffectEstimator
from banditlab.effects.comparison import Comparison
from banditlab.effects.inference import Spread, p_value, reach
from banditlab.effects.least_squares import orthonormal, residual_of
from banditlab.effects.logit import ChoiceModel, Menus, maximise
from banditlab.effects.results import ALARM, Check, Estimate, Exhibit
from banditlab.effects.sample import Sample

CHOICE = Design(
    "choice",
    (
        "Prices and covariates are unrelated to whatever else makes an item attractive.",
        "Within a nest, buyers who leave an item move to the others in proportion to their shares.",
        "The items are all the options: not buying must be one of them, if it is possible.",
    ),
    needs=("treatment", "unit"),
    options=("covariates", "price", "nests", "price_change", "items", "remove"),
    treatment="items",
    has_baseline=False,
)
MOST_CELLS = 1e8  # rows x coefficients


def _check_choices(sample: Sample) -> None:
    occasions, ids, roles = sample.codes("unit"), sample.groups["unit"].categories, sample.roles
    if not np.all((sample.outcome == 0) | (sample.outcome == 1)):
        raise InputError(f"Column {roles['outcome']!r} must be 1 for the chosen item, and else 0.")
    offers = np.sort(occasions * len(sample.arms) + sample.treatment.astype(int))
    repeats = offers[1:][offers[1:] == offers[:-1]] // len(sample.arms)
    for wrong, fault in (
        (np.bincount(occasions, sample.outcome) != 1, "must have exactly one chosen item"),
        (np.bincount(repeats) > 0, "must list an item only once"),
    ):
        if wrong.any():
            raise InputError(
                f"Each {roles['unit']} {fault}, which fails for {int(wrong.sum()):,}, first "
                f"{ids[int(wrong.argmax())]}. Not buying is an item too."
            )
    picks = np.bincount(sample.treatment.astype(int), sample.outcome)
    if never := [sample.arms[at] for at in np.flatnonzero(picks == 0)]:
        raise InputError(f"Nobody chose {listed(never)}, so its appeal is unknown. Leave it out.")


def _columns(sample: Sample) -> tuple[Floats, list[str]]:
    """A constant for each item but the control, then the price and covariates, unscaled."""
    items, occasions = sample.treatment.astype(int), sample.codes("unit")
    if len(sample) * (len(sample.arms) + sample.features.shape[1]) > MOST_CELLS:
        raise InputError(f"{len(sample):,} rows with {len(sample.arms):,} items are too many.")
    parts = {f"constant of {name}": items == at for at, name in enumerate(sample.arms) if at}
    if "price" in sample.numbers:
        parts[sample.roles["price"]] = sample.numbers["price"]
    for name, column in sample.covariates.items():
        if column.isna().any():
            raise InputError(f"Column {name!r} is blank in {counted(column.isna().sum(), 'row')}.")
        is_number = column.dtype == float
        table = (
            column.to_frame()
            if is_number
            else pd.get_dummies(column, prefix=str(name), prefix_sep="=", drop_first=True)
        )
        parts |= {str(key): values.to_numpy() for key, values in table.items()}
    columns = np.array(list(parts.values()), float).T
    means = sums_by(occasions, columns) / np.bincount(occasions)[:, None]
    within = Moments.of(columns - rows_of(means, occasions))
    varies = np.diag(within.gram) > 1e-24 * len(columns) * np.abs(columns).max(axis=0) ** 2
    kept = within._replace(gram=within.gram * np.outer(varies, varies)).independent()
    if lost := [name for at, name in enumerate(parts) if at not in kept]:
        prices = pd.Series(sample.numbers["price"]).groupby(sample.treatment)
        if prices.nunique().max() == 1:
            raise InputError(
                f"Each item has the same {sample.roles['price']} on every occasion, so the price's "
                "effect cannot be told from the item's appeal. Use a period in which prices moved."
            )
        raise InputError(
            f"The effect of {listed(lost)} cannot be told: it is the same for every item on an "
            "occasion, fixed for each item, or a combination of other columns. Leave it out."
        )
    return columns, list(parts)


@dataclass(frozen=True)
class MultinomialLogit(EffectEstimator):
    """Each item's utility is a constant plus a linear function of its price and covariates."""

    design: ClassVar[Design] = CHOICE

    def _nests(self, sample: Sample) -> tuple[Ints, Ints, list[str], bool]:
        """Each item's nest, each nest's parameter, their names, and whether utility is scaled."""
        return np.zeros(len(sample.arms), int), np.array([-1]), [], True

    def subject(self, comparison: Comparison) -> str:
        options, roles = comparison.options, comparison.sample.roles
        changes = [f"removing {listed(options.remove)}"] if options.remove else []
        if options.price_change is not None:
            whose = listed(options.items) or "every item"
            changes.append(f"a {100 * options.price_change:+g}% change in the price of {whose}")
        if not changes:
            return f"effect on utility of one more of {_first_attribute(comparison.sample)}"
        measure = f"revenue per {roles['unit']}" if "price" in roles else "the control's share"
        return f"effect on {measure} of {' and '.join(changes)}"

    def estimate(self, comparison: Comparison) -> Estimate:
        sample, options = comparison.sample, comparison.options
        _check_choices(sample)
        (columns, names), (nests, parameter_of_nest, more, scaled) = (
            _columns(sample),
            self._nests(sample),
        )
        items = sample.treatment.astype(int)
        menus = Menus(sample.codes("unit"), items, columns, nests, parameter_of_nest, scaled)
        parameters, covariance = maximise(menus, sample.outcome)
        chances, dof = menus.chances(menus.solve(parameters)), np.inf
        total = float(np.log(chances.compress(sample.outcome == 1)).sum())
        if "cluster" in sample.groups:
            scores = menus.likelihood(parameters, sample.outcome, sample.codes("cluster"))[1]
            if (dof := len(scores) - 1) < 2:
                raise InputError("A choice model needs at least 3 clusters.")
            covariance = covariance @ (scores.T @ scores) @ covariance * (dof + 1) / dof
        price = len(sample.arms) - 1 if "price" in sample.numbers else None
        model = ChoiceModel(menus, sample.arms, [*names, *more], parameters, covariance, price)
        tables = {"coefficients": model.coefficients}
        if options.remove or options.price_change is not None:
            change = options.price_change or 0.0, options.items, options.remove
            tables = {"counterfactual": model.counterfactual(*change)} | tables
            answer = tables["counterfactual"].iloc[0 if price is None else -2]
        else:
            first = len(sample.arms) - 1 if len(names) >= len(sample.arms) else 0
            answer = tables["coefficients"].iloc[first]
        half, exhibits = reach(Spread(1.0, dof), comparison.level), []
        for name, table in tables.items():
            value, error = table["value"].to_numpy(), table["std_error"].to_numpy()
            low, high = value - half * error, value + half * error
            exhibits.append(
                Exhibit(name, table.assign(value_low=low, value_high=high).reset_index())
            )
        return comparison.conclude(
            answer["value"],
            Spread(answer["std_error"], dof),
            f"the {self.subject(comparison)}, for the occasions in the table",
            details={"log_likelihood": total} | {n: t.to_dict("index") for n, t in tables.items()},
            checks=tuple(_checks(model, sample.outcome, chances)),
            exhibits=tuple(exhibits),
            model=model,
        )


def _first_attribute(sample: Sample) -> str:
    names = [sample.roles.get("price"), *sample.covariates, f"being {sample.arms[1]}"]
    return str(next(filter(None, names)))


@dataclass(frozen=True)
class NestedLogit(MultinomialLogit):
    """Items in one nest are closer substitutes. A nesting parameter of 1 is the plain logit."""

    shared: bool = True  # one nesting parameter for all nests
    scaled: bool = True  # false leaves utility undivided within a nest, as older software does

    def _nests(self, sample: Sample) -> tuple[Ints, Ints, list[str], bool]:
        if "nests" not in sample.groups:
            raise InputError("Name the column of each item's nest with nests=.")
        items, codes = sample.treatment.astype(int), sample.codes("nests")
        nests = np.zeros(len(sample.arms), int)
        nests[items] = codes
        sizes = np.bincount(nests)
        if not np.array_equal(nests[items], codes) or not 1 < len(sizes) < len(nests):
            raise InputError(
                f"Column {sample.roles['nests']!r} must put each item in one nest, and make at "
                "least two nests, of which one has several items."
            )
        free = sizes > 1 if self.scaled else sizes > 0  # a lone item's parameter cancels if scaled
        if self.shared:
            return nests, np.where(free, 0, -1), ["nesting"], self.scaled
        names = [f"nesting of {name}" for name in sample.groups["nests"].categories[free]]
        return nests, np.where(free, free.cumsum() - 1, -1), names, self.scaled


def _checks(model: ChoiceModel, chosen: Floats, chances: Floats) -> Iterator[Check]:
    count = model.menus.columns.shape[1]
    if model.price is not None and model.parameters[model.price] >= 0:
        yield Check(
            "price",
            False,
            "A higher price goes with more buying, so prices probably follow demand. Price effects "
            "from this model are wrong.",
        )
    if len(model.parameters) > count:
        nesting = model.coefficients.iloc[count:]
        excess = min(p_value(max(v - 1, 0), Spread(error)) for v, error in nesting.to_numpy())
        finding = f"The nesting parameters are {listed(nesting['value'].round(3))}."
        advice = " Above 1, the model fits no sensible buyer: try other nests." * (excess < ALARM)
        yield Check("nesting", excess >= ALARM, finding + advice)
    elif 2 < len(model.items) <= 20:
        yield _substitution(model, chosen, chances)


def nesting_scores(chances: Floats, surprise: Floats) -> Floats:
    """Each occasion's slope of the log likelihood in the parameter of a nest of these items, at 1.

    The arrays are items x occasions, and `surprise` is the choice less its chance.
    """
    within = np.log(np.maximum(chances / chances.sum(axis=0).clip(1e-300), 1e-300))
    return np.asarray(-np.sum(surprise * within, axis=0))


def _substitution(model: ChoiceModel, chosen: Floats, own: Floats) -> Check:
    """A score test, for each pair of items, that they are no closer substitutes than the rest."""
    menus, count, tests = model.menus, len(model.items), {}
    occasions = menus.occasions
    chances, surprise = np.zeros((2, count, occasions.max() + 1))  # items x occasions
    cells = menus.items * chances.shape[1] + occasions
    chances.put(cells, own)
    surprise.put(cells, chosen - own)
    fitted = sums_by(occasions, menus.columns * (chosen - own)[:, None])
    basis = orthonormal(fitted[:, independent(fitted, centre=False)])
    for a, b in zip(*np.triu_indices(count, 1), strict=True):
        scores = nesting_scores(chances[[a, b]], surprise[[a, b]])
        if (left := residual_of(scores, basis)) @ left > 1e-10 * (scores @ scores):
            pair = f"{model.items[a]} and {model.items[b]}"
            tests[pair] = chdtrc(1, left.sum() ** 2 / (left @ left))
    if not tests:
        return Check("substitution", None, "Without covariates, substitution cannot be tested.")
    pair = min(tests, key=tests.__getitem__)
    p = min(1.0, float(tests[pair]) * len(tests))
    finding = f"No pair of items is shown to be closer substitutes than the rest (p = {p:.2g})."
    if p < ALARM:
        finding = f"Buyers do not move between {pair} in proportion (p = {p:.2g}). Give nests=."
    return Check("substitution", p >= ALARM, finding)
