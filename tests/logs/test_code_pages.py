"""A code page that is guessed wrongly gives a message that names the cause, and never other numbers."""

import chardet
import pytest

import vhat

WARD = "patient,unité,jours\n1,Médecine,2\n1,Décès,0\n2,Médecine,4\n2,Sortie,0\n"
ROLES = {"episode": "patient", "state": "unité", "reward": "jours"}
ENDS = [{"terminal": ["Sortie", "Décès"]}, {"terminated": "\"unité\" IN ('Sortie', 'Décès')"}]


@pytest.fixture
def guess(monkeypatch):
    return lambda name: monkeypatch.setattr(chardet, "detect", lambda *_, **__: {"encoding": name})


@pytest.mark.parametrize("ends", ENDS)
def test_a_wrong_guess_that_hides_an_end_asks_for_the_encoding(file, guess, ends):
    path = file(WARD, encoding="cp1252")
    guess("cp1250")
    with pytest.raises(vhat.InputError, match=r"cp1250.*'è'.*encoding"):
        vhat.read(path, **ROLES, **ends)
    assert vhat.read(path, **ROLES, **ends, encoding="cp1252").ended.all()


@pytest.mark.parametrize("ends", ENDS)
def test_a_right_guess_needs_no_argument(file, guess, ends):
    guess("cp1252")
    assert vhat.read(file(WARD, encoding="cp1252"), **ROLES | {"state": "UNITÉ"}, **ends).ended.all()


def test_the_question_about_columns_names_the_guess(file, guess):
    guess("cp1250")
    with pytest.raises(vhat.InputError, match="read as cp1250"):
        vhat.read(file(WARD, encoding="cp1252"))


def test_a_policy_under_a_wrong_guess_names_the_cause(file, guess):
    guess("cp1250")
    log = [[("Fièvre", "wait", 1)], [("Fièvre", "treat", 2)]]
    with pytest.raises(vhat.InputError, match="UTF-8"):
        vhat.evaluate(log, file("state,action\nFièvre,treat\n", encoding="cp1252"))
