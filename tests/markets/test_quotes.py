"""Models that are fitted to an option chain."""

import random
from pathlib import Path

import pytest

import qrl
from qrl.reports.run import result_table
from studies.chains import KNOWN, as_csv, heston_chain

QUICK = "env.strike=100 env.steps=4 agent=lsm effort=0.05 eval.paths=500 plots=false"
OTHER = {"v0": 0.09, "kappa": 3.0, "theta": 0.05, "xi": 0.8, "rho": -0.4}


def chain(parameters=KNOWN):
    return heston_chain(parameters, days=(61, 182, 365, 730), strikes=13)


@pytest.mark.parametrize("known", [KNOWN, OTHER])
def test_heston_is_found_again_from_its_own_prices(price, file, known):
    run = price(f"simulator=heston simulator.quotes={file(as_csv(chain(known)))} {QUICK}")
    assert run.data["fit_worst"] < 0.1
    assert {name: run.data[name] for name in known} == pytest.approx(known, rel=0.01)
    typed = " ".join(f"simulator.{name}={value}" for name, value in known.items())
    true = price(f"simulator=heston {typed} simulator.rate=0.03 simulator.dividend=0.01 {QUICK}")
    assert run.benchmark.value == pytest.approx(true.benchmark.value, rel=0.001)


def test_local_vol_reprices_the_chain_on_its_grid_and_on_its_paths(price, file):
    rows = chain()
    _, strike, _, quoted = next(row for row in rows if row[2] == 365 and row[1] > 85)
    words = f"simulator=local_vol simulator.quotes={file(as_csv(rows))} {QUICK}"
    run = price(words.replace("strike=100", f"strike={strike}"), "env.exercise=european")
    assert run.data["fit_rms"] < 0.1
    assert run.benchmark.value == pytest.approx(quoted, abs=0.03)  # 0.1 vol points
    assert run.interval[0] < run.benchmark.value < run.interval[1]


def test_local_vol_is_not_thrown_by_noise_in_the_quotes(price, file):
    draw, rows = random.Random(0), heston_chain(days=(14, 61, 365), strikes=25)
    noisy = [(*row[:3], row[3] * draw.uniform(0.98, 1.02)) for row in rows]
    run = price(f"simulator=local_vol simulator.quotes={file(as_csv(noisy))} {QUICK}")
    assert run.data["fit_rms"] < 0.2


def test_a_typed_parameter_stays(price, file):
    path = file(as_csv(chain()))
    run = price(f"simulator=heston simulator.quotes={path} simulator.kappa=2.5 {QUICK}")
    assert run.data["kappa"] == 2.5
    assert not {"Theta, a year", "Rho"} & {row[0] for row in result_table(run).rows}
    assert run.data["xi"] > KNOWN["xi"]


def test_bad_quotes_are_left_out_and_counted(price, file):
    rows = chain()
    rows[30] = (*rows[30][:3], 1.6 * rows[30][3])
    text = as_csv(rows) + "put,91,182,3.1,2.9,European,100,0.03,0.01\n"
    run = price(f"simulator=heston simulator.quotes={file(text)} {QUICK}")
    counts = {key: run.data[key] for key in ("quotes", "crossed_quotes", "arbitraged_quotes")}
    assert counts == {"quotes": len(rows) - 1, "crossed_quotes": 1, "arbitraged_quotes": 1}
    assert run.data["fit_worst"] < 0.1


def test_american_quotes_go_through_their_implied_vols(price, file):
    market = "simulator.spot=100 simulator.rate=0.08 simulator.dividend=0"
    terms = [(strike, years) for years in (0.5, 1) for strike in (80, 90, 100, 105, 110)]
    book = file("type,strike,maturity\n" + "".join(f"put,{k},{t}\n" for k, t in terms))
    rows = qrl.rows(price(f"book={book} {market} simulator.vol=0.3 env.steps=200 effort=0.01"))
    lines = (
        f"put,{k},{t},{row.benchmark.value}\n" for (k, t), row in zip(terms, rows, strict=True)
    )
    path = file("type,strike,maturity,price\n" + "".join(lines))
    run = price(f"simulator.quotes={path} {market} {QUICK}")
    assert run.data["vol"] == pytest.approx(0.3, abs=0.001)


def test_a_saved_run_needs_no_chain(price, file):
    path = file(as_csv(chain()))
    run = price(f"simulator=local_vol simulator.quotes={path} {QUICK}".replace("=false", "=true"))
    assert Path(run.run_dir, "smiles.png").exists()
    Path(path).unlink()
    assert price(f"run={run.run_dir}").value == run.value


def test_a_poor_fit_fails(price, file):
    path = file(as_csv(chain()))
    with pytest.raises(qrl.RunFailed, match="too poorly to price with"):
        price(f"simulator=heston simulator.quotes={path} simulator.rho=0.9 {QUICK}")


@pytest.mark.parametrize(
    ("rows", "more", "why"),
    [(5, "", "too few usable quotes: 5"), (52, "env.maturity=10", "far past the last usable")],
)
def test_a_chain_that_cannot_price_the_contract_is_refused(price, file, rows, more, why):
    path = file(as_csv(chain()[:rows]))
    with pytest.raises(qrl.BadInput, match=why):
        price(f"simulator=heston simulator.quotes={path} {QUICK} {more}")


def test_local_vol_needs_a_chain(price):
    with pytest.raises(qrl.BadInput, match=r"simulator\.quotes"):
        price("simulator=local_vol")
