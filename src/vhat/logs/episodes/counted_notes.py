"""Notes on a log, whose counts add up over its pieces."""

from collections import Counter

from vhat.errors import plural


class CountedNotes(Counter[tuple[str, str, str]]):
    def add(self, before: str, count: int = 1, noun: str = "", after: str = "") -> None:
        """A sentence, which with a `noun` has a count of it in the middle. A count of 0 is worth no remark."""
        if count:
            self[before, noun, after] += count

    def sentences(self) -> list[str]:
        return [f"{before}{plural(n, noun) if noun else ''}{after}" for (before, noun, after), n in self.items()]
