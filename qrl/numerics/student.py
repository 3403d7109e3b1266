"""Student's t distribution."""

from statistics import NormalDist

NEARLY_NORMAL = 100  # degrees of freedom from which two terms of the expansion are within 1e-4


def critical_t(freedom: float, risk: float = 0.05) -> float:
    """The point that |t| exceeds with this chance."""
    if freedom >= NEARLY_NORMAL:  # most runs, which then need not import scipy
        z = NormalDist().inv_cdf(1 - risk / 2)
        return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - risk / 2))
