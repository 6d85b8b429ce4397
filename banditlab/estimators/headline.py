"""The default estimate and interval: empirical likelihood on a doubly robust score."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from banditlab.core.arrays import Floats
from banditlab.estimators.base import Estimate
from banditlab.estimators.classic import DR
from banditlab.estimators.corners import Corners, corners_of
from banditlab.estimators.profile import Column, Profile, dependence
from banditlab.estimators.terms import Terms

Profiles = tuple[Profile, Profile, Profile]  # for the lower end, the estimate and the upper end
POOLING_ROWS = 300  # effective rows at which the estimate goes half way to the reward model's
CONFLICT = 2.5  # standard errors between the two, beyond which the model is soon ignored
PLAIN_BIAS = 5  # standard errors of its mean residual, beyond which it is soon ignored too
POOLING_LEVEL = 0.95
FAR_FROM_ZERO = 100  # times the rewards' range


@dataclass(frozen=True)
class Inference:
    """The value of a target, and its lift over the logging policy."""

    terms: Terms

    @cached_property
    def corners(self) -> Corners:
        return corners_of(self.terms)

    @cached_property
    def logged_value(self) -> float:
        return self.terms.means(lambda t: (t.reward,))[0]

    @cached_property
    def mean_weight(self) -> float:
        return self.terms.means(lambda t: (t.whole_weight,))[0]

    @cached_property
    def _rebased(self) -> "tuple[float, Inference] | None":
        """For rewards that hardly vary beside their size: their least, and the rest on its own.

        Sums of squares would otherwise lose the variation to rounding.
        """
        terms = self.terms
        low, high = terms.extremes(lambda t: t.reward)
        if not abs(low) > FAR_FROM_ZERO * (high - low):
            return None
        # One amount on every row says nothing of the others' size, so allow as much again.
        bounds = terms.reward_range or ((low - abs(low), low + abs(low)) if low == high else None)
        return low, Inference(replace(terms, reward_range=bounds).less(low))

    def value(self, level: float) -> Estimate:
        if self._rebased:
            origin, rest = self._rebased
            value, std_error, (low, high) = rest.value(level)
            return Estimate(origin + value, std_error, (origin + low, origin + high))
        value = self.logged_value + self._lift_estimate
        return self._estimate(value, self._value, level, self.corners.reward_range)

    def lift(self, level: float) -> Estimate:
        if self._rebased:
            return self._rebased[1].lift(level)
        low, high = self.corners.reward_range
        return self._estimate(self._lift_estimate, self._lift, level, (low - high, high - low))

    @cached_property
    def _lift_estimate(self) -> float:
        """The value less the logged mean, so that the three figures add up.

        Near the logging policy the paired score knows the lift far better than that difference
        does, so the difference may stray from it by half a standard error at most.
        """
        paired, logged = self._lift[1], self.logged_value
        leeway = np.nan_to_num(paired.std_error) / 2
        value, near = (profile.value(self._earning) for profile in (self._value[1], paired))
        lift = np.clip(value - logged, near - leeway, near + leeway)
        low, high = self.corners.reward_range
        return float(np.clip(self._pooled(float(lift)), low - logged, high - logged))

    @cached_property
    def _earning(self) -> float:
        """What a unit of weight adds to a score: on the target's rows, or failing those on any."""

        def moments(t: Terms) -> tuple[Floats, ...]:
            rest = t.reward - self.corners.trust * t.predicted
            return t.weight, t.weight * rest, rest

        weight, weighted, plain = self.terms.means(moments)
        return weighted / weight if weight else plain

    @cached_property
    def _model_credit(self) -> float:
        """From 1 down to 0, as the model proves to be off on the target's actions.

        Weights are capped at one, so that a bias shows long before heavy rows could reveal it.
        """

        def moments(t: Terms) -> tuple[Floats, ...]:
            light, residual = np.minimum(t.weight, 1), t.residual
            return light * residual, t.weighted(light * light), residual, residual * residual

        bias, spread, mean, square = self.terms.means(moments)
        allowed = PLAIN_BIAS * math.sqrt(spread * max(square - mean**2, 0) / self.terms.events)
        return 1 / (1 + (bias / allowed) ** 8) if abs(bias) < 100 * allowed else float(bias == 0)

    def _pooled(self, lift: float) -> float:
        """The lift, moved toward the reward model's where few rows count and the two agree.

        It never leaves the interval, which owes nothing to this.
        """
        direct, spread = self.terms.means(lambda t: (t.direct, (t.weight - 1) ** 2))
        share = POOLING_ROWS * spread / (POOLING_ROWS * spread + len(self.terms))
        ends = np.array(
            [
                [p[1].bound(side, POOLING_LEVEL) for side in (-1, 1)]
                for p in (self._value, self._lift)
            ]
        )
        ends[0] -= self.logged_value
        if self.terms.reward_range is not None:
            ends = ends.clip(*np.subtract(self.terms.reward_range, self.logged_value))
        error, gap = float(np.diff(ends).min()) / 4, direct - self.logged_value - lift
        if not 0 < error < np.inf or abs(gap) > 100 * error:
            return lift
        moved = lift + self._model_credit * share * gap / (1 + (gap / (CONFLICT * error)) ** 4)
        return float(np.clip(moved, min(ends[:, 0].max(), lift), max(ends[:, 1].min(), lift)))

    def weight_misfit(self) -> float:
        """A chi-square statistic, with one degree of freedom, against weights that average one."""
        mean = self.mean_weight
        inflation, _ = dependence(self.terms, lambda t: t.weighted(t.whole_weight - mean))
        corners = np.array([[0, 0], [self.corners.known_weight, 0]])
        return 2 * Profile(self.terms, lambda t: np.zeros(len(t)), corners).misfit / inflation

    @cached_property
    def _value(self) -> Profiles:
        trust = self.corners.trust
        return self._profiles(
            lambda t: t.weight * t.reward + trust * _model_term(t), self.corners.for_value
        )

    @cached_property
    def _lift(self) -> Profiles:
        return self._profiles(self._lift_score, self.corners.for_lift)

    def _lift_score(self, t: Terms) -> Floats:
        """Paired row by row, so it is zero where the two policies agree."""
        baseline = (t.whole_weight - 1) * t.direct
        adjustment = self._contrast_share * (_model_term(t) + baseline) - baseline
        return (t.weight - 1) * t.reward + self.corners.trust * adjustment

    @cached_property
    def _contrast_share(self) -> float:
        """How much of the model's contrast between actions to use: none if the policies match."""

        def moments(t: Terms) -> tuple[Floats, ...]:
            contrast = t.weight * (t.direct - t.predicted) ** 2
            return contrast, t.weight * contrast

        first, second = self.terms.means(moments)
        return max(1 - first / second, 0.0) if second > 0 else 1.0

    def _profiles(self, score: Column, corners: Floats) -> Profiles:
        """Unsupported actions earn the least reward, the model's guess, and the most."""
        if self.terms.unsupported is None:
            profile = Profile(self.terms, score, corners)
            return profile, profile, profile

        def filled(least: float, most: float) -> Profile:
            def whole(t: Terms) -> Floats:
                assert t.unsupported is not None and t.unsupported_direct is not None
                guess = t.unsupported_direct.clip(least * t.unsupported, most * t.unsupported)
                return np.asarray(score(t) + guess)

            return Profile(self.terms, whole, corners)

        low, high = self.corners.reward_range
        return filled(low, low), filled(low, high), filled(high, high)

    def _estimate(
        self, value: float, profiles: Profiles, level: float, limits: tuple[float, float]
    ) -> Estimate:
        lower, _, upper = profiles
        low, high = lower.bound(-1, level), upper.bound(1, level)
        if self.terms.reward_range is not None:
            low, high = max(low, limits[0]), min(high, limits[1])
        low, high = min(low, value), max(high, value)
        # The spread of the rows seen would claim more than the interval does.
        return Estimate(value, (high - low) / (2 * float(ndtri((1 + level) / 2))), (low, high))


def _model_term(t: Terms) -> Floats:
    """What the doubly robust score adds to IPS. Its mean is zero whatever the model."""
    supported = t.direct if t.unsupported_direct is None else t.direct - t.unsupported_direct
    return supported - t.weight * t.predicted


@dataclass(frozen=True)
class Headline(DR):
    """The estimator behind `evaluate`'s value and interval. The interval is not symmetric."""

    def value(self, terms: Terms) -> float:
        return self.estimate(terms).value

    def estimate(self, terms: Terms, level: float = 0.95) -> Estimate:
        if (key := (Headline, level)) not in terms.answers:
            terms.answers[key] = Inference(terms).value(level)
        found: Estimate = terms.answers[key]
        return found
