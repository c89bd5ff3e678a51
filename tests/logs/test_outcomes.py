"""An outcome may be a formula, and a blank one is never taken for 0 unless the user says so."""

import pytest

import vhat

DEALS = {
    "deal": [1, 1, 1, 2, 2, 3, 3, 4, 4],
    "stage": ["Lead", "Offer", "Won", "Lead", "Lost", "Lead", "Won", "Lead", "Lost"],
    "deal size": [None, 100, None, None, None, None, 300, None, None],
}
ROLES = {"episode": "deal", "state": "stage", "terminal": ["Won", "Lost"]}


def start(**roles):
    return vhat.evaluate(vhat.read(DEALS, **ROLES, **roles), method=vhat.MC())


def test_a_blank_outcome_asks_and_its_remedy_works_though_the_amount_is_on_an_earlier_row():
    with pytest.raises(vhat.InputError, match=r'COALESCE\("deal size", 0\)'):
        start(outcome="deal size")
    estimate = start(outcome='COALESCE("deal size", 0)')
    assert (estimate.start.value, estimate["Offer"], estimate.unit) == (100, 100, "deal size")


@pytest.mark.parametrize(
    ("formula", "mean"),
    [("stage = 'Won'", 0.5), ('COALESCE("deal size", -20)', 90), ("CASE WHEN stage = 'Won' THEN 5 ELSE -1 END", 2)],
)
def test_a_formula_is_paid_once_as_an_episode_ends(formula, mean):
    assert start(outcome=formula).start.value == pytest.approx(mean)


def test_a_formula_that_stays_blank_is_refused():
    with pytest.raises(vhat.InputError, match="is blank or infinite"):
        start(outcome='2 * "deal size"')


def test_an_open_episode_is_not_paid_what_a_blank_counts_as():
    rows = {name: [*column, more] for (name, column), more in zip(DEALS.items(), (5, "Lead", None), strict=True)}
    rows = {name: [*column, more] for (name, column), more in zip(rows.items(), (5, "Offer", None), strict=True)}
    log = vhat.read(rows, **ROLES, outcome='COALESCE("deal size", -20)')
    assert log.rewards.sum() == 360


def test_the_example_for_amounts_at_the_ends_pays_them_as_outcomes(file):
    rows = "".join(f"{i},Lead,\n{i},{'Won,50' if i % 2 else 'Lost,'}\n" for i in range(40))
    with pytest.raises(vhat.InputError, match=r"--terminal Lost,Won --outcome 'COALESCE\(amount, 0\)'"):
        vhat.read(file("deal_id,stage,amount\n" + rows))
