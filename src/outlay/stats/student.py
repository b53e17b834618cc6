"""Student's t distribution, which the standard library lacks and which is not worth importing SciPy for."""

import math
from functools import cache

_MANY = 60
"""Beyond this many degrees of freedom, a series around the normal quantile is right to five decimals."""


@cache
def t_quantile(p: float, df: int) -> float:
    """The value below which a share `p` of the distribution lies."""
    if not 0 < p < 1 or df < 1:
        raise ValueError(f"no t quantile for p={p}, df={df}")
    if p < 0.5:
        return -t_quantile(1 - p, df)
    if df > _MANY:
        from statistics import NormalDist

        z = NormalDist().inv_cdf(p)
        terms = (  # Abramowitz and Stegun, 26.7.5
            (z**3 + z) / 4,
            (5 * z**5 + 16 * z**3 + 3 * z) / 96,
            (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
            (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
        )
        return z + sum(term / math.pow(df, power) for power, term in enumerate(terms, 1))
    low, high = 0.0, math.pi / 2
    for _ in range(45):
        angle = (low + high) / 2
        low, high = (angle, high) if _central_share(angle, df) < 2 * p - 1 else (low, angle)
    return math.sqrt(df) * math.tan(low)


def _central_share(angle: float, df: int) -> float:
    """P(|T| < sqrt(df) tan(angle)), by the finite series for whole degrees of freedom."""
    odd, cosine = df % 2, math.cos(angle)
    total, term = 0.0, cosine if odd else 1.0
    for power in range(odd, df - 1, 2):
        total += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * total) if odd else math.sin(angle) * total
