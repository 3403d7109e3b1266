"""A wrong sheet gets a message with its entry, its line and the cause."""

import pytest

import qrl
from qrl.launch.launch import configured

HEAD = "terms: {k: 100}\nschedules:\n  q: {steps: 4, until: 1}\n"


def paying(text):
    return f"{HEAD}flows:\n  - when: q\n    pays: {text}\n"


CHAIN = "let:\n" + "".join(f"  a{n}: a{n + 1} + S[0]\n" for n in range(400)) + "  a400: 1\n"
BAD = [
    (paying("max(kk - S[0], 0)"), r"line 6, flows\[0\]\.pays: unknown name kk\. Did you mean k\?"),
    (paying("s[0]"), "Did you mean S"),
    (paying("maxi(S)"), "line 6.*unknown function maxi. Did you mean max"),
    (paying("1 +* 2"), "line 6.*bad syntax"),
    (paying("S[0] ^ 2"), r"line 6.*Write a power as \*\*"),
    (paying("7%"), "line 6.*fraction"),
    (paying("0,5"), "line 6.*decimal point"),
    (paying("S[9]"), r"line 6.*S\[9\] is out of range: there are 3 assets"),
    (paying("S[-1]"), "out of range"),
    (paying("S[t]"), "fixed whole number"),
    (paying("k[0]"), "already one number"),
    (paying("max(S - k, 0)"), "line 6.*still one number for each of the 3 assets"),
    (paying("abs(1, 2)"), "abs takes one argument, not 2"),
    (paying("q"), "q is a schedule"),
    (paying("bond(2)"), "model of interest rates"),
    (paying("__import__('os').system('touch ran')"), "line 6.*is not allowed"),
    (paying("S.real"), "is not allowed"),
    (paying("(lambda x, y=1: 1)()".join('""')), "is not allowed"),
    (paying("!!python/object/apply:os.system [touch ran]"), "line 6"),
    (paying("(" * 400 + "1" + ")" * 400), "nested more than 100 deep"),
    (paying("-" * 4000 + "1"), "nested more than 100 deep"),
    (paying("1" + " + 1" * 2000), "at most 5,000 characters"),
    (paying("a0") + CHAIN, "nested more than 100 deep"),
    (paying("a") + "let:\n  a: b + 1\n  b: 2 * a\n", r"line 8, let\.a: .*cycle: a -> b -> a"),
    (paying("1") + "let: {unused: nobody}\n", r"line 7, let\.unused: unknown name nobody"),
    (paying("1") + "let: {k: 2}\n", "k is already named under terms"),
    (paying("1") + "flows: []\n", "flows: it is given twice"),
    (paying("1") + "    iff: 1\n", r"line 7, flows\[0\]\.iff: unknown key iff"),
    (paying("1") + "right: []\n", "line 7.*unknown key right. Did you mean rights"),
    (HEAD + "flows:\n  - {when: q, pays: max(k, 0)}\n", r"line 5, flows\[0\]\.pays: .*comma"),
    (HEAD + "flows:\n  - {when: q, pays: min(k, t, 3)}\n", "comma"),
    (HEAD + "flows:\n  - {when: q, pays: 1,000}\n", "comma"),
    (HEAD + "flows:\n  - {when: q, pays: S[0]}\n", "line 5.*in quotes"),
    (HEAD + "flows:\n\t- {when: q, pays: 1}\n", "line 5.*not tabs"),
    (HEAD + "flows:\n  - {when: qq, pays: 1}\n", "line 5.*unknown name qq. Did you mean q"),
    (HEAD + "flows:\n  - {when: q}\n", "line 5.*needs the key pays"),
    (HEAD + "flows:\n  - {when: [1, 0.5], pays: 1}\n", "must rise"),
    (HEAD + "flows:\n  - {when: -1, pays: 1}\n", "from 0 to 100 years"),
    (HEAD + "flows:\n  - {when: t, pays: 1}\n", "t varies"),
    (HEAD + "flows:\n  - {when: 0, pays: 1}\n", "no date after today"),
    (HEAD + "flows:\n  - {when: 2030-11-30, pays: 1}\n", "as_of=YYYY-MM-DD"),
    (HEAD + "flows:\n  - {when: {steps: 3.6, until: 1}, pays: 1}\n", "whole number"),
    (HEAD + "flows:\n  - {when: {steps: 1e9, until: 1}, pays: 1}\n", "1 to 20,000"),
    (HEAD + "rights:\n  - {who: holder, when: {steps: 6000, until: 1}, pays: 1}\n", "5,000"),
    (HEAD + "rights:\n  - {who: bank, when: q, pays: 1}\n", "holder or issuer"),
    (
        HEAD
        + "rights:\n  - {who: holder, when: q, pays: 1}\n  - {who: issuer, when: q, pays: 1}\n",
        r"line 6, rights\[1\]\.who: .*one side",
    ),
    (paying("1").replace("k: 100", "k: [1, 2]"), r"line 1, terms\.k: .*this has 2"),
    (HEAD, "pays nothing"),
    ("# a comment\n", "empty"),
    ("- 1\n", "keys with their values"),
    ("a: " + "[" * 5000, "nested more than 10 deep"),
    ("#" * 600_000, "too large"),
]


@pytest.mark.parametrize(("text", "message"), BAD, ids=[message for _, message in BAD])
def test_a_bad_sheet_is_refused_before_any_work(file, tmp_path, text, message):
    path = file(text, ".yaml")
    with pytest.raises(qrl.BadInput, match=message):
        configured([f"contract={path}", "simulator.assets=3"])
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("log(S - 90)", r"line 6, flows\[0\]\.pays: it is NaN on a live path.*the log of"),
        ("1 / (S > k)", "infinite on a live path.*a division by 0"),
        ("1 / (t - 0.5)", "infinite on a live path, at t = 0.5"),
        ("sqrt(S - k) > 1", "NaN on a live path.*the root of a negative"),
        ("exp(S)", "infinite.*beyond 3e38"),
        ("log(S - 45)", "NaN on a live path"),  # no pilot path gets there
    ],
)
def test_a_value_that_is_not_finite_on_a_live_path_is_refused(price, file, text, message):
    with pytest.raises(qrl.BadInput, match=message):
        price(f"contract={file(paying(text), '.yaml')}")


def test_a_value_may_be_nan_on_a_path_that_has_ended(price, file):
    text = f"{HEAD}ends:\n- {{when: q, if: S <= 90, pays: 0}}\n- {{when: 1, pays: log(S - 90)}}\n"
    assert 1 < price(f"contract={file(text, '.yaml')} eval.paths=2000").value < 4


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("contract=autocal", "Did you mean autocall"),
        ("contract=autocall terms.barier=0.5", "unknown term barier. Did you mean barrier"),
        ("contract=autocall terms.barrier=low", r"terms\.barrier must be a number"),
        ("contract=autocall env.strike=90", r"env\.strike cannot be given with contract="),
        ("contract=autocall env=trading", "env=american"),
        ("contract=autocall now.spot=90", "nobody a right"),
        ("contract=spread_option", "there is one asset"),
        ("terms.barrier=0.5", "goes with contract="),
        ("preview=true", "goes with contract="),
        ("now.hit=1", r"unknown key now\.hit"),
    ],
)
def test_keys_that_do_not_fit_a_sheet_are_refused(price, overrides, message):
    with pytest.raises(qrl.BadInput, match=message):
        price(overrides)
