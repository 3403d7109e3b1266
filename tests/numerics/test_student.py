import pytest
from scipy.stats import t

from qrl.numerics.student import critical_t


@pytest.mark.parametrize("freedom", [1, 2.5, 30, 99, 100, 1e6])
@pytest.mark.parametrize("risk", [0.05, 0.005])
def test_the_critical_value_is_students(freedom, risk):
    assert critical_t(freedom, risk) == pytest.approx(t.isf(risk / 2, freedom), abs=1e-4)
