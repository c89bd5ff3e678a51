"""The hand-checkable logs of ``data/cases.toml``."""

import tomllib

import pytest

import vhat
from tests.truth import DATA

CASES = tomllib.loads((DATA / "cases.toml").read_text("utf-8"))["case"]


def evaluated(case, file):
    log = vhat.read(file(case["rows"], encoding=case.get("encoding", "utf-8")), **case.get("read", {}))
    method = eval(f"vhat.{case.get('method', 'MC()')}")
    return vhat.evaluate(log, case.get("policy"), method=method, gamma=case.get("gamma"))


@pytest.mark.parametrize("case", [case for case in CASES if "values" in case], ids=lambda case: case["name"])
def test_a_small_log_has_its_known_values(case, file):
    estimate = evaluated(case, file)
    assert {state: estimate[state] for state in case["values"]} == pytest.approx(case["values"], abs=1e-12)


@pytest.mark.parametrize("case", [case for case in CASES if "error" in case], ids=lambda case: case["name"])
def test_a_faulty_log_gets_an_error_that_names_the_cause(case, file):
    with pytest.raises(vhat.InputError) as error:
        evaluated(case, file)
    assert [word for word in case["error"] if word not in str(error.value).lower()] == []
