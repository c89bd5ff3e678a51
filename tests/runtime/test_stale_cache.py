"""Compiled code that an earlier version left on disk."""

import pickle
from pathlib import Path

import numba
import pytest

from vhat.runtime.kernels import kernel


def doubled(number):
    return 2 * number


@pytest.mark.parametrize("gone", [b"cvhat.gone\nTable\n.", b"cvhat.errors\nGone\n."], ids=["module", "type"])
def test_an_index_that_names_a_type_which_has_moved_is_replaced(gone, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert kernel(doubled)(2) == 4
    (index,) = Path(tmp_path).rglob("*.nbi")
    index.write_bytes(pickle.dumps(numba.__version__) + gone)
    assert kernel(doubled)(3) == 6
