"""Exercise dates, lockouts and curves, from what is typed to the parsed config."""

from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest

from qrl import BadInput
from qrl.config.fields import parse, plain
from qrl.config.job import JobConfig
from qrl.launch.launch import configured
from qrl.reports.published import published
from qrl.reports.run import describe
from tests.building import HISTORY, PUT_36, problem_of

DIVIDEND = "simulator.cash_dividends=[[0.3,2]]"


@pytest.mark.parametrize(
    ("overrides", "times", "exercisable"),
    [
        ("env.dates=[0.1,0.5,2]", [0, 0.1, 0.5, 2], "nyyy"),
        ("env.dates=[0,6M,1Y]", [0, 0.5, 1], "yyy"),
        ("env.dates=[2025-03-15,2026-01-01] as_of=2025-01-01", [0, 0.2, 1], "nyy"),
        ("env.dates=[0,0.1,0.5,1] env.lockout=0.5", [0, 0.1, 0.5, 1], "nnyy"),
        (f"env.dates=[0.5,1] {DIVIDEND}", [0, 0.3, 0.5, 1], "nnyy"),
        (f"{HISTORY} env.dates=[0.1,1] env.lockout=0.1", [0, 25 / 252, 1], "nyy"),
        ("env.steps=3 env.maturity=0.3 env.lockout=0.1", [0, 0.1, 0.2, 0.3], "nyyy"),
        (f"env.steps=2 env.lockout=0.4 {DIVIDEND}", [0, 0.3, 0.5, 1], "nnyy"),
        (f"env.steps=2 env.lockout=0.2 {DIVIDEND}", [0, 0.3, 0.5, 1], "nyyy"),
        ("env.exercise=european", [0, 1], "ny"),
        (f"env.exercise=european {DIVIDEND}", [0, 0.3, 1], "nny"),
        ("env.exercise=continuous env.steps=4 env.lockout=1", [0, 0.25, 0.5, 0.75, 1], "nnnny"),
    ],
)
def test_a_schedule_has_its_dates_and_parses_again_to_itself(overrides, times, exercisable):
    config = configured(overrides.split())
    schedule = config.env.schedule(config.simulator)
    assert schedule.times == pytest.approx(times)
    assert schedule.exercisable == [letter == "y" for letter in exercisable]
    assert config.env.maturity == schedule.times[-1]
    assert plain(parse(JobConfig, plain(config))) == plain(config)


@pytest.mark.parametrize("lockout", [0.33, 0.5, 0.99])
def test_each_grid_of_continuous_exercise_starts_at_the_lockout_and_is_finer(lockout):
    problem = problem_of(f"env.exercise=continuous env.lockout={lockout}")
    others, gaps = problem.env.other_grids(problem.simulator), []
    for contract in (others["coarse"], problem.env, others["fine"]):
        times, _, exercisable = contract.schedule(problem.simulator)
        allowed = [time for time, may in zip(times, exercisable, strict=True) if may]
        assert allowed[0] == lockout
        gaps.append(max(end - start for start, end in pairwise(allowed)))
    assert gaps == pytest.approx([gaps[0], gaps[0] / 2, gaps[0] / 4])


def test_a_curve_is_linear_in_its_integral_and_goes_on_at_its_last_slope():
    market = problem_of(
        "simulator.zero_rates=[[6M,0.02],[2,0.05]] simulator.term_vols=[[0.5,0.3],[2,0.22]] "
        "simulator.dividend=0.01"
    ).simulator
    assert [market.integrated_rate(0, t) for t in (0.25, 1, 3)] == pytest.approx([5e-3, 0.04, 0.16])
    assert market.integrated_growth(1, 3) == pytest.approx(0.1)
    assert market.integrated_variance(0.5, 1.25) == pytest.approx((0.0968 - 0.045) / 2)
    assert (market.typical_vol(0), market.typical_vol(2)) == pytest.approx((0.3, 0.22))
    assert market.at_vol(0.31).typical_vol(2) == pytest.approx(0.23)


def test_an_option_on_a_future_stays_one_under_a_curve_of_rates():
    future, stock = (
        problem_of(f"simulator=sabr simulator.zero_rates=[[1,0.02]] {more}").simulator
        for more in ("", "simulator.dividend=0")
    )
    assert (future.integrated_growth(0, 1), stock.integrated_growth(0, 1)) == (0, 0.02)


@pytest.mark.parametrize(
    "text",
    [
        "t,rate\n0.2,0.02\n2,0.05\n",
        "USD curve\n\nTenor;Zero rate\n73D;2,0%\n2Y;5,0%\nSource: the desk\n",
        "Date,Zero Rate (%)\n2025-03-15,2\n2027-01-01,5\n",
        "Days,Yield\n73,0.02\n730,0.05\n",
    ],
)
def test_a_curves_file_is_stored_as_its_points(text):
    Path("curve (1).csv").write_text(text)
    config = configured(["simulator.zero_rates=curve (1).csv", "as_of=2025-01-01"])
    assert sum(config.simulator.zero_rates, ()) == pytest.approx((0.2, 0.02, 2, 0.05))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,rate\n1,2\n2,5\n", "could be 5% or 500%. Set files.scale.rate=0.01"),
        ("t,rate %\n1,0.02\n2,0.05\n", "could be 0.05% or 5%"),
        ("t,rate\n1,0.3\n2,0.4%\n", "could be 0.3% or 30%"),
        ("tenor,rate\n30,0.02\n90,0.05\n", "Years, Months or Days"),
        ("t,rate\n2,0.02\n1,0.05\n", "row 3: .* out of order"),
        ("t,rate\n1,n/a\n2,0.05\n", "row 2: .* not a number"),
        ("date,rate\n2026-01-01,0.02\n", "as_of"),
        ("t,rate\n" + "".join(f"{n / 100},0.02\n" for n in range(1, 1002)), "1 to 1,000 points"),
    ],
    ids=lambda text: text[:20],
)
def test_a_curves_file_that_is_unclear_is_refused(text, message):
    Path("curve.csv").write_text(text)
    with pytest.raises(BadInput, match=message):
        configured(["simulator.zero_rates=curve.csv"])


def test_a_books_lockout_may_be_longer_than_the_default_maturity():
    Path("book.csv").write_text("type,spot,strike,t,r,q,vol\nput,100,100,3,0.05,0,0.2\n")
    assert configured(["book=book.csv", "env.lockout=2"]).env.lockout == 2


@pytest.mark.parametrize(
    "more", ["env.lockout=0.5", "env.exercise=european env.steps=50", "simulator.term_vols=[[1,1]]"]
)
def test_a_published_figure_is_not_shown_beside_another_problem(more):
    assert published(plain(configured(PUT_36.split())))
    assert published(plain(configured(f"{PUT_36} {more}".split()))) is None


def test_a_description_shows_the_curve_in_place_of_the_constant():
    config = plain(configured(["simulator.term_vols=[[1,0.3]]", "env.exercise=european"]))
    line = describe(SimpleNamespace(config=config, env="american", simulator="gbm"))
    assert "term_vols [[1,0.3]]" in line
    assert "exercise european" in line
    assert " vol " not in line
