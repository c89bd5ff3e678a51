"""The hand-checkable logs in ``known_values/*.toml``."""

import tomllib

import pytest

import vhat
from tests.truth import DATA

DEFAULT_METHODS = {"cases": "Auto()", "reading": "MC(visit='every')", "time": "MC(visit='every')"}
CASES = [
    {"method": method} | case
    for name, method in DEFAULT_METHODS.items()
    for case in tomllib.loads((DATA / f"{name}.toml").read_text("utf-8"))["case"]
]


def outcome(case, file):
    """The estimate, or the error."""
    try:
        log = vhat.read(file(case["rows"], encoding=case.get("encoding", "utf-8")), **case.get("read", {}))
        settings = {"method": eval(f"vhat.{case['method']}"), "gamma": case.get("gamma"), **case.get("evaluate", {})}
        return vhat.evaluate(log, case.get("policy"), **settings)
    except vhat.InputError as error:
        return error


def has_words(text, words):
    return all(word in str(text).lower() for word in words)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_small_log_has_its_known_values_or_an_error_that_names_the_cause(case, file):
    found = outcome(case, file)
    if isinstance(found, vhat.InputError):
        assert "error" in case or "or_error" in case, found
        assert has_words(found, case.get("error") or case["or_error"]), found
        return
    assert "error" not in case
    values = case.get("values", {})
    assert {state: found[state] for state in values} == pytest.approx(values, abs=1e-12)
    for name in {"start", "measured"} & case.keys():
        assert getattr(found, name).value == pytest.approx(case[name], rel=1e-7)
    assert "note" not in case or any(has_words(note, case["note"]) for note in found.notes)
