"""Student's t distribution."""

from statistics import NormalDist

NEARLY_NORMAL = 30  # degrees of freedom from which three terms of the expansion are within 1e-4


def critical_t(freedom: float, risk: float = 0.05) -> float:
    """The point that |t| exceeds with this chance."""
    if freedom >= NEARLY_NORMAL:  # most runs, which then need not import scipy
        z = NormalDist().inv_cdf(1 - risk / 2)
        first, second = (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96
        third = (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
        return z + first / freedom + second / freedom**2 + third / freedom**3
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - risk / 2))
