"""Blackjack with an endless deck, by the book's rules and by Gymnasium's."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any, NamedTuple

from vhat.data.model import Model, Outcome
from vhat.data.policy import TablePolicy

CARDS = dict.fromkeys(range(1, 10), 1 / 13) | {10: 4 / 13}
NAMES = ("player_sum", "dealer_card", "usable_ace")
NATURAL = (21, 0, 1)
"""In the book's game, the state of a hand that is settled before play, whatever the dealer shows."""


class Hand(NamedTuple):
    total: int = 0
    usable_ace: int = 0

    def plus(self, card: int) -> "Hand":
        low = self.total - 10 * self.usable_ace + card
        return Hand(low + 10, 1) if (self.usable_ace or card == 1) and low <= 11 else Hand(low, 0)


@cache
def blackjack() -> Model:
    """Blackjack (Example 5.1), where the problem's own policy sticks on 20 or 21."""
    outcomes: dict[Any, dict[str, list[Outcome]]] = {}
    for total, dealer, ace in product(range(12, 22), CARDS, (0, 1)):
        hand = Hand(total, ace)
        outcomes[total, dealer, ace] = {"stick": _stick(_results(total, dealer)), "hit": _hit(hand, dealer)}

    start: Counter[Any] = Counter()
    naturals: Counter[float] = Counter()
    for hand, dealer, chance in _deals():
        if hand.total == 21:
            start[NATURAL] += chance  # type: ignore[assignment]
            naturals.update({pay: chance * p for pay, p in _natural_results(dealer).items()})
        else:
            start.update({(h.total, dealer, h.usable_ace): chance * p for h, p in _drawn_to(hand, 12).items()})
    outcomes[NATURAL] = {"stick": _stick({pay: p / start[NATURAL] for pay, p in naturals.items()})}

    model = Model.from_outcomes(outcomes, start=start, names=NAMES)
    policy = TablePolicy.from_dict({state: "stick" if state[0] >= 20 else "hit" for state in outcomes})
    return replace(model, policy=policy)


@cache
def gymnasium_blackjack(*, sab: bool, natural: bool) -> Model:
    """``Blackjack-v1``: play starts at any sum, and a natural looks like any other 21 with a usable ace."""
    hands = [Hand(total, 0) for total in range(4, 22)] + [Hand(total, 1) for total in range(12, 22)]
    outcomes: dict[Any, dict[int, list[Outcome]]] = {}
    for hand, dealer in product(hands, CARDS):
        results = _results(hand.total, dealer)
        outcomes[hand.total, dealer, hand.usable_ace] = {0: _stick(results), 1: _hit(hand, dealer)}
        if hand == (21, 1):
            bonus = {1.5 if pay == 1 and natural else pay: p for pay, p in results.items()}
            settled = _stick(_natural_results(dealer) if sab else bonus)
            outcomes[21, dealer, 1, "natural"] = {0: settled, 1: _hit(hand, dealer)}

    start: Counter[Any] = Counter()
    for hand, dealer, chance in _deals():
        start.update({(hand.total, dealer, hand.usable_ace) + ("natural",) * (hand.total == 21): chance})
    return Model.from_outcomes(dict(sorted(outcomes.items())), start=start, names=NAMES, observe=lambda s: s[:3])


def _deals() -> list[tuple[Hand, int, float]]:
    """Each first hand and dealer's card, with its chance."""
    return [(Hand().plus(a).plus(b), c, CARDS[a] * CARDS[b] * CARDS[c]) for a, b, c in product(CARDS, repeat=3)]


@cache
def _drawn_to(hand: Hand, least: int) -> Mapping[Hand, float]:
    """The chance of each hand at which drawing stops, if it stops at `least` or more."""
    if hand.total >= least:
        return {hand: 1.0}
    chances: Counter[Hand] = Counter()
    for card, chance in CARDS.items():
        chances.update({final: chance * p for final, p in _drawn_to(hand.plus(card), least).items()})
    return chances


@cache
def _results(total: int, dealer: int) -> Mapping[float, float]:
    """The chance of each reward for sticking."""
    chances: Counter[float] = Counter()
    for final, chance in _drawn_to(Hand().plus(dealer), 17).items():
        chances.update({1 if final.total > 21 else (total > final.total) - (total < final.total): chance})
    return chances


def _natural_results(dealer: int) -> Mapping[float, float]:
    """A natural wins, unless the dealer has one too."""
    draw = {1: CARDS[10], 10: CARDS[1]}.get(dealer, 0.0)
    return {1: 1 - draw, 0: draw}


def _stick(results: Mapping[float, float]) -> list[Outcome]:
    return [Outcome(chance, reward=pay) for pay, chance in results.items()]


def _hit(hand: Hand, dealer: int) -> list[Outcome]:
    hands = {card: hand.plus(card) for card in CARDS}
    return [
        Outcome(CARDS[card], (total, dealer, ace)) if total <= 21 else Outcome(CARDS[card], reward=-1)
        for card, (total, ace) in hands.items()
    ]
