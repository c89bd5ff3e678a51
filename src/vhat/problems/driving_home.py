"""The drive home, where each leg's reward is the minutes that it takes."""

from vhat.data.model import Model, Outcome

LEGS = {"office": 5, "car": 15, "highway_exit": 10, "behind_truck": 10, "home_street": 3}


def driving_home() -> Model:
    """Driving home (Example 6.1): the book's one journey of 43 minutes."""
    following = [*list(LEGS)[1:], None]
    outcomes = {place: {"drive": [Outcome(1, to, LEGS[place])]} for place, to in zip(LEGS, following, strict=True)}
    return Model.from_outcomes(outcomes, start="office")
