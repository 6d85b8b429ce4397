"""Whether like was compared with like: overlap, balance, and what a hidden confounder could do."""

import math
from typing import Any

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats, chunks
from banditlab.core.errors import counted
from banditlab.core.regression import Moments
from banditlab.effects.adjustment import weighted_differences
from banditlab.effects.comparison import Comparison
from banditlab.effects.inference import Spread, p_value, reach
from banditlab.effects.results import ALARM, Check, Estimate, Exhibit

BINS = 40
THIN = 5  # times the limit for trimming
MOST_THIN = 0.2
MOST_TRIMMED = 0.01
IMBALANCE = 0.1  # standard deviations
MOST_BENCHMARK_ROWS = 100_000


def overlap(comparison: Comparison) -> tuple[Check, Exhibit]:
    wanted, edges = comparison.wanted, np.linspace(0, 1, BINS + 1)
    trimmed, total = int((wanted & ~comparison.kept).sum()), int(wanted.sum())
    thin = float(comparison.scarce(None, THIN)[comparison.population].mean())
    treated, control = (np.histogram(comparison.chance.take(s), edges)[0] for s in comparison.sides)
    table = pd.DataFrame(
        {"low": edges[:-1], "high": edges[1:], "treated": treated, "control": control}
    )
    passed = thin <= MOST_THIN and trimmed <= MOST_TRIMMED * total
    finding = "No rows were trimmed."
    if trimmed:
        finding = (
            f"{trimmed:,} of {counted(total, 'row')} had almost no chance of one action and were "
            "trimmed, so the effect is for the rest."
        )
    if thin > MOST_THIN:
        finding += (
            f" In {thin:.0%} of the rows used one action is very rare, so the answer leans on the "
            "models."
        )
    if not passed:
        mend = "" if comparison.on_treated else " estimand=treated may be easier to answer."
        finding = f"Poor overlap. {finding}{mend}"
    return Check("overlap", passed, finding), Exhibit("overlap", table)


def balance(comparison: Comparison) -> tuple[Check, Exhibit]:
    """Each covariate's difference between the actions in standard deviations, raw and weighted."""
    sample, parts = comparison.sample, []
    for some in chunks(sample.features.shape[1], 8 * len(sample)):
        treated, control = sides = [sample.features.T[some].take(s, 1) for s in comparison.sides]
        scale = np.sqrt((treated.var(axis=1) + control.var(axis=1)) / 2)
        scale[scale == 0] = 1.0
        gaps, spreads = weighted_differences(comparison, sides)
        gaps[np.abs(gaps) < 1e-12 * scale] = 0.0  # rounding, which its own error would magnify
        raw = (treated.mean(axis=1) - control.mean(axis=1)) / scale
        parts.append([raw, gaps / scale, list(map(p_value, gaps, spreads))])
    names, (raw, weighted, p) = sample.encoder.names, np.hstack(parts)
    table = pd.DataFrame({"covariate": names, "raw": raw, "weighted": weighted, "p_value": p})
    randomised, size = comparison.options.randomised, np.abs(weighted)
    uneven = (p < ALARM / len(names)) & (size > (1e-9 if randomised else IMBALANCE))
    worst = int((size + uneven * size.max()).argmax())
    gap_text = f"{names[worst]} differs by {size[worst]:.2f} standard deviations"
    if not uneven.any():
        finding = f"At worst, {gap_text}{'' if randomised else ' after weighting'}."
    elif randomised:
        finding = (
            f"Imbalance: {gap_text}, which chance does not explain. The randomisation failed, or "
            "that column was measured after it."
        )
    else:
        finding = f"Imbalance: even after weighting, {gap_text}. The treatment model fits badly."
    return Check("balance", not uneven.any(), finding), Exhibit("balance", table)


def largest_bias(scale: float, of_outcome: Any, of_treatment: Any) -> Any:
    """From a confounder that explains these shares of what the covariates leave unexplained.

    Cinelli and Hazlett (2020) for least squares, and Chernozhukov et al. (2022) beyond it.
    """
    return scale * np.sqrt(of_outcome * of_treatment / (1 - of_treatment))


def _robustness(distance: float, scale: float) -> float:
    """The equal shares at which the bias reaches `distance`."""
    ratio = max(distance, 0) / scale
    return 2 * ratio / (ratio + math.sqrt(ratio**2 + 4))


def sensitivity(comparison: Comparison, answer: Estimate) -> tuple[Check, Exhibit, dict[str, Any]]:
    scale, size, dof = answer.bias_scale, abs(answer.value), max(answer.dof, 2)
    # The confounder, were it measured, would cost one degree of freedom.
    noise = reach(Spread(answer.std_error / math.sqrt(1 - 1 / dof), dof - 1), comparison.level)
    found: dict[str, Any] = {
        "robustness_value": _robustness(size, scale),
        "robustness_value_of_interval": _robustness(size - noise, scale),
        "partial_r2": size**2 / (size**2 + scale**2),
    }
    finding = (
        f"A hidden confounder would have to explain {found['robustness_value']:.1%} of the "
        "remaining variation in both the treatment and the outcome to erase the estimate, and "
        f"{found['robustness_value_of_interval']:.1%} to bring zero into its interval."
    )
    (names, of_outcome, of_treatment), passed = _benchmarks(comparison), None
    biases = largest_bias(scale, of_outcome, of_treatment)
    order = np.argsort(-biases, kind="stable")
    columns = {"of_outcome": of_outcome, "of_treatment": of_treatment, "bias": biases}
    table = pd.DataFrame(
        {"covariate": [names[at] for at in order]} | {k: v[order] for k, v in columns.items()}
    )
    if names:
        finding += f" One as strong as {names[order[0]]} could move it by {biases.max():.3g}."
    if strength := comparison.options.confounder_strength:
        bias = float(largest_bias(scale, strength[0], strength[-1]))
        found["bounds"] = (answer.value - bias, answer.value + bias)
        found["interval"] = (answer.interval[0] - bias, answer.interval[1] + bias)
        passed = found["interval"][0] > 0 or found["interval"][1] < 0
        finding = (
            f"Under a confounder of the stated strength the effect lies in "
            f"[{found['interval'][0]:.4g}, {found['interval'][1]:.4g}], so its sign is "
            f"{'safe' if passed else 'in doubt'}. {finding}"
        )
    return Check("hidden_confounder", passed, finding), Exhibit("sensitivity", table), found


def _benchmarks(comparison: Comparison) -> tuple[list[str], Floats, Floats]:
    """Covariates, and each one's own linear partial R² with the outcome and with the treatment."""
    sample, dose, rows = comparison.sample, comparison.dose, comparison.rows
    some = slice(None, None, math.ceil(len(dose) / MOST_BENCHMARK_ROWS))
    rows, width = some if isinstance(rows, slice) else rows[some], sample.features.shape[1]
    moments = Moments.of(sample.features[rows], dose[some], sample.outcome[rows])
    kept = moments.take(np.arange(width)).independent()
    moments = moments.take(np.append(kept, [width, width + 1]))
    if not len(kept) or len(moments.independent()) < len(kept) + 2:
        return [], np.empty(0), np.empty(0)
    scale = np.sqrt(np.diag(moments.gram))
    correlation = moments.gram / np.outer(scale, scale)

    def shares(size: int) -> Floats:
        inverse = np.linalg.inv(correlation[:size, :size])
        return np.asarray(inverse[-1] ** 2 / (np.diag(inverse) * inverse[-1, -1]))[: len(kept)]

    return [sample.encoder.names[at] for at in kept], shares(len(kept) + 2), shares(len(kept) + 1)
