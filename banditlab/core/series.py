"""Functions on `lanes`, as series. The C library's would take one number at a time."""

import math

import numpy as np

from banditlab.core.compiled import inlined
from banditlab.core.lanes import Lanes, larger, with_sign

HALVINGS = 8
_SQUEEZE = 0.25  # 1 / (1 + this * z) brings a normal's tail into a short range


def _mills_ratio(squeezed: float) -> float:
    """The normal tail beyond z, over the density at z."""
    z = (1 / squeezed - 1) / _SQUEEZE
    return math.sqrt(math.pi / 2) * math.erfc(z / math.sqrt(2)) * math.exp(z * z / 2)


_EXP = tuple(1 / math.factorial(power) for power in range(10, -1, -1))
_FIT = np.polynomial.Chebyshev.interpolate(np.vectorize(_mills_ratio), 12, (0.28, 1))
_MILLS = tuple(_FIT.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist())


@inlined
def _polynomial(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    value = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        value = value * x + coefficient
    return value


@inlined
def exp(x: Lanes) -> Lanes:
    """Right to 12 digits from -50 to 50. Anything less, or NaN, is taken as -50."""
    value = _polynomial(_EXP, larger(-50.0, x) * 2.0**-HALVINGS)
    for _ in range(HALVINGS):
        value = value * value
    return value


@inlined
def normal(z: Lanes) -> tuple[Lanes, Lanes]:
    """The standard normal's density and CDF, right to 7 digits from -5.5 to 10."""
    density = exp(-0.5 * z * z) * (1 / math.sqrt(2 * math.pi))
    tail = density * _polynomial(_MILLS, 1.0 / (1.0 + _SQUEEZE * with_sign(z, z * z)))
    return density, 0.5 + with_sign(0.5 - tail, z)
