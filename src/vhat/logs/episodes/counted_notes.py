"""Notes on a log, whose counts add up over its pieces."""

from collections import Counter

from vhat.errors import InputError, plural

_PAID_ON_STEPS, _PAID_AT_ENDS = ("", "paid on steps", ""), ("", "paid at ends", "")
"""These are counted like notes, but are not shown."""


class CountedNotes(Counter[tuple[str, str, str]]):
    def add(self, before: str, count: int = 1, noun: str = "", after: str = "") -> None:
        """A sentence, which with a `noun` has a count of it in the middle. A count of 0 is worth no remark."""
        if count:
            self[before, noun, after] += count

    def count_rewards(self, on_steps: int, at_ends: int) -> None:
        """How many rewards count, and how many stand on rows in terminal states, which are no steps."""
        self.update({_PAID_ON_STEPS: on_steps, _PAID_AT_ENDS: at_ends})

    def require_a_reward(self) -> None:
        """Refuse a log that would be worth 0 only because of where its rewards stand."""
        if self[_PAID_AT_ENDS] and not self[_PAID_ON_STEPS]:
            raise InputError(
                "Every reward in this log stands on a row in a terminal state, and such a row earns nothing, so every "
                "value would be 0. To pay them as each episode ends, give them as outcome in place of reward. "
                "Or mark the ends with terminated in place of terminal, "
                "as in terminated=\"status IN ('Paid', 'Denied')\"."
            )

    def sentences(self) -> list[str]:
        shown = ((key, count) for key, count in self.items() if key[0])
        return [f"{before}{plural(count, noun) if noun else ''}{after}" for (before, noun, after), count in shown]
