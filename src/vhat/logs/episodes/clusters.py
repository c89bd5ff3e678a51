"""Which episodes are not independent: those that share an id, or a value in the columns of `cluster`."""

import numpy as np

from vhat.data.episodes import dense_clusters
from vhat.runtime.kernels import Codes

MOST_WORKERS = 16
"""So few ids are taken for the workers of one run, whose episodes are independent.

More workers that are taken for clusters widen an interval by under 9%. The opposite mistake can cost far more.
"""
_MANY_EPISODES = 5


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


def notes_on_workers(ids: int, episodes: int) -> list[str]:
    """Where a few ids have many episodes each, an interval depends much on whether those are independent."""
    if not 1 < ids <= MOST_WORKERS or episodes < _MANY_EPISODES * ids:
        return []
    return [
        f"The {ids} ids were taken for the workers of one run, and their episodes as independent. "
        "If an id's episodes have more in common than that, name the id as cluster too."
    ]
