"""The expression language, against Python's own arithmetic."""

import math

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from qrl.contracts.formula_values import Tables, Values
from qrl.term_sheets.sheet import read_sheet
from qrl.term_sheets.source import SheetSource
from tests.building import CPU

SPOTS, PRICES = (100.0, 50.0, 80.0), [97.3, 61.9, 42.1]
PLAIN = ["0", "1", "2", "0.37", "3.5e-1", "k", "t", "m", "S[0]", "S[2]", "S0[1]", "w[1]"]
REDUCED = ["min(S / S0)", "max(w * S)", "mean(S)", "sum(S > 50)", "(S / S0)[1]", "max(-2 * S)"]
ATOMS = st.sampled_from(PLAIN + REDUCED)
FORMS = [f"({{}} {op} {{}})" for op in ("+", "-", "*", "/", "<", "<=", ">", ">=", "==", "!=")]
FORMS += ["({} and {})", "({} or {})", "(not {})", "({} if {} else {})", "({} < {} <= {})", "-{}"]
FORMS += ["abs({})", "exp({} / 50)", "log({})", "sqrt({})", "min({}, {})", "max({}, {}, {})"]
FORMS += ["({} ** 2)", "(1.1 ** {})", "{} + {} * {}", "{} - {} - {}", "({} or {} and {})"]
EXPRESSIONS = st.recursive(
    ATOMS,
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner, inner),
    max_leaves=30,
)


def ours(text, time=0.75, memory=1.5):
    sheet = read_sheet(
        SheetSource(
            "sheet",
            "terms: {k: 61, w: [0.2, 0.5, 0.3]}\nmemory:\n  m: {start: 0, when: 1, update: m + t}\n"
            f"flows:\n  - when: {time}\n    pays: '{text}'\n",
            {},
            None,
            None,
        ),
        SPOTS,
    )
    logs = (torch.tensor([PRICES], dtype=torch.float64) / sheet.price_unit).log()
    values = Values(Tables(sheet, CPU), 1, logs, {"m": logs.new_full((1, 1), memory)})
    return float(values(sheet.flows[0].value.formula))


def pythons(text):

    def reducing(function):
        return lambda *values: float(function(values[0] if len(values) == 1 else values))

    class Each(np.ndarray):
        def __getitem__(self, index):
            return float(super().__getitem__(index))

    names = {name: getattr(math, name) for name in ("exp", "log", "sqrt")}
    names |= {name: reducing(getattr(np, name)) for name in ("min", "max", "mean", "sum")}
    lists = {"S": PRICES, "S0": SPOTS, "w": [0.2, 0.5, 0.3]}
    names |= {name: np.array(each).view(Each) for name, each in lists.items()}
    return float(eval(text, names | {"k": 61.0, "t": 0.75, "m": 1.5}))


@settings(max_examples=400)
@given(EXPRESSIONS)
def test_an_expression_has_the_value_that_python_gives_it(text):
    try:
        expected = pythons(text)
    except OverflowError:
        assume(False)
    except (ZeroDivisionError, ValueError):
        # Only min and max, or a division, can take an infinity back to a number.
        assume(not any(mark in text for mark in ("min(", "max(", "exp", "**")))
        assume(text.count("/") + text.count("log") < 2)
        assert not math.isfinite(ours(text))
        return
    assert ours(text) == pytest.approx(expected, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize(
    ("text", "value"),
    [("t >= 0.1 + 0.2", 1), ("t == 0.1 * 3", 1), ("t < 0.1 + 0.2", 0), ("t > 0.2999", 1)],
)
def test_times_within_a_billionth_of_a_year_compare_as_equal(text, value):
    assert ours(text, time=0.3) == value


def test_rounding_does_not_decide_whether_a_sum_has_reached_its_target():
    tenths = float(sum([torch.tensor(0.7)] * 10))
    assert tenths < 7
    assert ours("m >= 7", memory=tenths) == 1
    assert ours("m >= 7", memory=6.9999) == 0


def test_a_condition_does_not_hide_a_nan_but_may_guard_against_one():
    assert math.isnan(ours("1 if log(S[0] - 200) > 0 else 2"))
    assert ours("log(S[0] - 200) if S[0] > 200 else 2") == 2
