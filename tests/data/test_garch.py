"""A GARCH fit is a maximum of the likelihood, or the run fails."""

from contextlib import suppress

import numpy as np
import pytest
from arch.univariate.base import ARCHModel

import qrl
from qrl.data.history import Garch
from tests.building import price_file

RETURNS = np.random.default_rng(0).normal(0, 0.01, 200)


def failing(monkeypatch, fails):
    """The optimiser reports failure wherever `fails(returns, starting values)`."""
    fit = ARCHModel.fit

    def patched(model, **how):
        fitted = fit(model, **how)
        if fails(model.y, how["starting_values"]):
            fitted.optimization_result.status = 4
        return fitted

    monkeypatch.setattr(ARCHModel, "fit", patched)


def test_a_fit_that_fails_is_tried_from_other_starting_values(monkeypatch):
    usual = Garch.fit(RETURNS)
    failing(monkeypatch, lambda returns, start: start is None)
    again = Garch.fit(RETURNS)
    assert again != usual
    assert again.variances[-1] == pytest.approx(usual.variances[-1], rel=0.1)


def test_a_claim_of_success_far_from_the_maximum_is_not_believed(monkeypatch):
    monkeypatch.setattr("arch.univariate.base.ARCHModelFixedResult.loglikelihood", -1e4)
    with pytest.raises(qrl.RunFailed, match="did not converge"):
        Garch.fit(RETURNS)


@pytest.mark.parametrize("seed", [0, 4, 19])
def test_a_price_that_has_long_stood_still_is_never_given_a_high_vol(seed):
    rng = np.random.default_rng(seed)
    returns = rng.normal(0, 0.01, rng.choice([120, 300, 1000]))
    returns[len(returns) // 3 :] = 0
    with suppress(qrl.RunFailed):
        assert Garch.fit(returns).variances[-1] * 252 < 0.02**2


def test_a_fit_that_never_converges_fails_the_run_or_the_row(price, file, monkeypatch):
    failing(monkeypatch, lambda returns, start: True)
    history = f"simulator.file={file(price_file(RETURNS))}"
    with pytest.raises(qrl.RunFailed, match=r"did not converge.*simulator\.since"):
        price(history)
    assert "did not converge" in qrl.compare(history).results[0].error


def test_a_backtest_whose_fit_fails_is_left_out_with_the_reason(price, file, monkeypatch):
    failing(monkeypatch, lambda returns, start: len(returns) < len(RETURNS))
    history = f"simulator.file={file(price_file(RETURNS))}"
    run = price(f"env=hedging {history} env.maturity=0.01 effort=0.01")
    assert "backtest_std" not in run.metrics
    assert any("No backtest" in note and "did not converge" in note for note in run.notes)
