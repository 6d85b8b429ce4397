"""Linear policies: greedy on a ridge regression, or a softmax that avoids variance."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from banditlab.core.arrays import Floats
from banditlab.core.parallel import one_blas_thread
from banditlab.core.regression import ridge
from banditlab.core.settings import NonNegative, Positive
from banditlab.learning.base import Design, encoded
from banditlab.learning.policy_learners import Lesson, PolicyLearner
from banditlab.serving import LinearPolicy

MOST_STEPS = 200


@dataclass(eq=False)
class RidgePolicy(PolicyLearner):
    """It plays the action whose score a ridge regression predicts highest.

    The penalty is chosen by generalised cross-validation.
    """

    def policy_for(self, lesson: Lesson) -> LinearPolicy:
        design, matrix = encoded(lesson.table)
        targets = lesson.targets
        # Actions with the same eligible rows, which is usually all of them, share one fit.
        sharing: dict[bytes, list[int]] = {}
        for action, offered in enumerate(np.ascontiguousarray(lesson.eligible.T)):
            sharing.setdefault(np.packbits(offered).tobytes(), []).append(action)
        coefficients = np.zeros((1 + matrix.shape[1], len(lesson.actions)))
        for actions in sharing.values():
            if (counts := lesson.eligible[:, actions[0]] & (lesson.weights > 0)).any():
                rows = slice(None) if counts.all() else counts  # a slice copies nothing
                own = (targets if len(sharing) == 1 else targets[:, actions])[rows]
                coefficients[:, actions] = ridge(matrix[rows], own, lesson.weights[rows])
            else:
                coefficients[0, actions] = targets.min()
        return _in_own_units(coefficients, design, lesson, softmax=False)


@dataclass(eq=False)
class SoftmaxPolicy(PolicyLearner):
    """A random policy that maximises its mean score less `variance_penalty` standard errors.

    From a log, the error also counts the noise of rewards under the policy's importance weights,
    so the policy gives little probability to what the logger seldom did.
    """

    variance_penalty: NonNegative = 2.0
    weight_penalty: Positive = 0.5  # on the squared coefficients, against the sum of the scores

    def policy_for(self, lesson: Lesson) -> LinearPolicy:
        from scipy.optimize import minimize

        design, matrix = encoded(lesson.table)
        matrix = np.column_stack([np.ones(len(matrix)), matrix])
        objective = self.objective(matrix, lesson)
        start = np.zeros(matrix.shape[1] * len(lesson.actions))
        with one_blas_thread():
            options: Any = {"maxiter": MOST_STEPS, "ftol": 1e-7}
            found = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
        return _in_own_units(found.x.reshape(len(lesson.actions), -1).T, design, lesson, True)

    def objective(self, matrix: Floats, lesson: Lesson) -> Callable[[Floats], tuple[float, Floats]]:
        """The loss and its gradient, as a function of the coefficients, action by action."""
        rows, shares = len(matrix), lesson.weights / lesson.weights.sum()
        scale = lesson.advantages.std() or 1.0
        # Actions run down the arrays, which makes sums over them several times faster.
        scores = np.ascontiguousarray(lesson.advantages.T) / scale
        barred = np.ascontiguousarray(np.where(lesson.eligible, 0.0, -np.inf).T)
        strain = 0.0 if lesson.strain is None else lesson.strain.T * (lesson.noise / scale**2)
        strain = strain.toarray() if hasattr(strain, "toarray") else strain

        def loss(flat: Floats) -> tuple[float, Floats]:
            logits = flat.reshape(len(scores), -1) @ matrix.T + barred
            chances = np.exp(logits - logits.max(axis=0))
            chances /= chances.sum(axis=0)
            earned, strained = (chances * scores).sum(axis=0), chances * strain
            value = shares @ earned
            variance = shares**2 @ ((earned - value) ** 2 + (chances * strained).sum(axis=0))
            error = np.sqrt(variance + 1e-12 / rows)
            caution, deviations = self.variance_penalty / error, shares**2 * (earned - value)
            by_earned = caution * (deviations - shares * deviations.sum()) - shares
            by_chance = chances * (by_earned * scores + caution * shares**2 * strained)
            slope = (by_chance - chances * by_chance.sum(axis=0)) @ matrix
            decay = self.weight_penalty / rows
            total = self.variance_penalty * error - value + decay * flat @ flat / 2
            return float(total), slope.ravel() + decay * flat

        return loss


def _in_own_units(
    coefficients: Floats, design: Design, lesson: Lesson, softmax: bool
) -> LinearPolicy:
    """Undo the encoder's centring and scaling."""
    encoder, (intercept, *weights) = design.encoder, coefficients
    slopes, blanks = {}, {}
    for weight, (name, (mean, scale)) in zip(weights, encoder.numbers.items(), strict=False):
        slopes[name], blanks[name] = weight / scale, weight * mean / scale
        intercept = intercept - blanks[name]
    for weight, name in zip(weights[len(slopes) :], encoder.with_blanks, strict=False):
        if name in blanks:
            blanks[name] = blanks[name] + weight
        else:  # it was blank throughout
            intercept = intercept + weight
    levels = {
        name: {text: tuple(weights[place].tolist()) for text, place in places.items()}
        for name, places in design.places.items()
        if places
    }
    return LinearPolicy(
        actions=lesson.actions,
        columns={name: kind for name, kind in design.kinds.items() if name in slopes | levels},
        softmax=softmax,
        intercept=tuple(intercept.tolist()),
        slopes={name: tuple(weight.tolist()) for name, weight in slopes.items()},
        blanks={name: tuple(weight.tolist()) for name, weight in blanks.items()},
        levels=levels,
    )
