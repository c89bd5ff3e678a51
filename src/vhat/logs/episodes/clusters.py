"""Which episodes are not independent: those that share an id, or a value in the columns of `cluster`."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from vhat.data.episodes import Episodes, dense_clusters
from vhat.runtime.kernels import Codes

_MOST_WORKERS = 16
"""So few ids may be the workers of one run, whose episodes are independent. A test decides.

More workers that are taken for clusters widen an interval by under 9%. The opposite mistake can cost far more.
"""
_MANY_EPISODES = 5
_ALARMS = (0.04, 0.01)
"""The chances of a false alarm from the returns and from the lengths, which add up to the usual 5%."""
_ROUNDING = 1e-12


class Tally(NamedTuple):
    """How many episodes one id has, and the means and the variances of their returns and their lengths."""

    episodes: int
    means: tuple[float, ...]
    variances: tuple[float, ...]


def of_ids(id_codes: Codes | None) -> Codes | None:
    """A cluster for each id, or None if no id repeats. The episodes of an id follow one another."""
    if id_codes is None or (is_new := id_codes[1:] != id_codes[:-1]).all():
        return None
    return np.append(0, is_new.cumsum()).astype(np.uint32)


def joined(named: Codes | None, by_id: Codes | None) -> Codes | None:
    """The clusters in which episodes are together if either array puts them together."""
    if named is None:
        return by_id
    if by_id is not None:
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        ids = int(by_id[-1]) + 1
        size = ids + int(named.max()) + 1
        links = sparse.csr_array((np.ones(len(named)), (by_id, named.astype(np.int64) + ids)), (size, size))
        return dense_clusters(connected_components(links, directed=False)[1][by_id])
    return dense_clusters(named)


def tallies_of(episodes: Episodes, by_id: Codes | None) -> list[Tally]:
    """One for each id, or none if the ids are too many to be workers."""
    if (len(episodes) if by_id is None else int(by_id[-1]) + 1) > _MOST_WORKERS or not len(episodes):
        return []
    outcomes = np.stack([np.add.reduceat(episodes.rewards, episodes.offsets[:-1]), episodes.lengths])
    firsts = np.arange(1, len(episodes)) if by_id is None else by_id.searchsorted(np.arange(1, by_id[-1] + 1))
    with np.errstate(over="ignore", invalid="ignore"):
        return [
            Tally(own.shape[1], tuple(own.mean(axis=1)), tuple(own.var(axis=1)))
            for own in np.split(outcomes, firsts, axis=1)
        ]


def are_workers(ids: int, tallies: Counter[Tally]) -> bool:
    """Whether the ids are few, and nothing shows that they differ."""
    return ids <= _MOST_WORKERS and not _differ(sorted(tallies.elements()))


def _differ(tallies: list[Tally]) -> bool:
    """The F test of a one-way analysis of variance, on the episodes' returns and on their lengths."""
    ids, episodes = len(tallies), sum(each.episodes for each in tallies)
    if not 1 < ids < episodes:
        return False
    from scipy.special import fdtrc

    sizes, means, variances = (np.array(each) for each in zip(*tallies, strict=True))
    with np.errstate(all="ignore"):
        between = sizes @ (means - sizes @ means / episodes) ** 2 / (ids - 1)
        within = sizes @ variances / (episodes - ids)
        chances = fdtrc(ids - 1, episodes - ids, between / within)
    is_rounding = np.ptp(means, axis=0) <= _ROUNDING * np.abs(means).max(axis=0)
    return bool(((chances < _ALARMS) & ~is_rounding).any())


def notes_on_workers(ids: int, episodes: int, tallies: Counter[Tally]) -> list[str]:
    """Where a few ids have several episodes each, an interval depends much on whether those are independent."""
    if not 1 < ids <= _MOST_WORKERS:
        return []
    if not are_workers(ids, tallies):
        return [f"The {ids} ids differ by more than chance would make them, so each id's episodes are a cluster."]
    if episodes < _MANY_EPISODES * ids:
        return []
    return [
        f"The {ids} ids were taken for the workers of one run, and their episodes as independent, since they differ "
        "no more than by chance. If they are stores, machines or people, name the id as cluster too."
    ]
