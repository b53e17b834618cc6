"""Student's t distribution, which the standard library lacks and which is not worth importing SciPy for."""

import math
from functools import cache

_MANY = 1_000
"""Beyond this many degrees of freedom, one correction to the normal quantile is right to five decimals."""


@cache
def t_quantile(p: float, df: float) -> float:
    """The value below which a share `p` of the distribution lies. A fractional `df` is rounded down."""
    if not 0 < p < 1 or df < 1:
        raise ValueError(f"no t quantile for p={p}, df={df}")
    if p < 0.5:
        return -t_quantile(1 - p, df)
    if df > _MANY:
        from statistics import NormalDist

        z = NormalDist().inv_cdf(p)
        return z + (z**3 + z) / (4 * df)
    low, high = 0.0, math.pi / 2
    for _ in range(45):
        angle = (low + high) / 2
        low, high = (angle, high) if _central_share(angle, int(df)) < 2 * p - 1 else (low, angle)
    return math.sqrt(int(df)) * math.tan(low)


def _central_share(angle: float, df: int) -> float:
    """P(|T| < sqrt(df) tan(angle)), by the finite series for whole degrees of freedom."""
    odd, cosine = df % 2, math.cos(angle)
    total, term = 0.0, cosine if odd else 1.0
    for power in range(odd, df - 1, 2):
        total += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * total) if odd else math.sin(angle) * total
