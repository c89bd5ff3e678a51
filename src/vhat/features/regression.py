"""Any regressor as a function of the observation."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from vhat.data.labels import Labels
from vhat.errors import InputError
from vhat.features.encoder import MOST_ENTRIES, Encoder
from vhat.runtime.kernels import Codes, Floats, Integers


def require_regressor(regressor: Any) -> None:
    """A meta-estimator such as a stack shows its `predict` only once it is trained, so its class is asked too."""
    has_both = all(hasattr(regressor, name) or hasattr(type(regressor), name) for name in ("fit", "predict"))
    if not (_is_default(regressor) or (has_both and not isinstance(regressor, type))):
        raise InputError(f'regressor must be "trees" or an object with fit and predict, not {regressor!r}.')


@dataclass(frozen=True, eq=False)
class Regression:
    """A trained regressor. It gives a state's value or, if `width` counts the actions, a value for each of those.

    A regressor that takes no sparse matrices gets a dense one, with only the `columns` that some state uses.
    """

    encoder: Encoder
    columns: Integers | None
    regressor: Any
    width: int

    def __call__(self, observations: Any) -> Floats:
        values = self.at(_inputs(self.encoder(observations), self.columns))
        values[~self.encoder.knows(observations)] = np.nan
        return values

    def at(self, points: Any) -> Floats:
        """The values of some rows of features."""
        if not self.width:
            return np.array(self.regressor.predict(points), float).ravel()
        each = (_with_actions(points, np.full(points.shape[0], action), self.width) for action in range(self.width))
        return np.column_stack([self.regressor.predict(inputs) for inputs in each]).astype(float)


class Trainer:
    """Trains fresh copies of a regressor on the features of some states."""

    def __init__(self, regressor: Any, encoder: Encoder, states: Labels) -> None:
        from scipy import sparse

        self._regressor, self._encoder, points = regressor, encoder, encoder(states)
        self._columns = np.unique(points.indices) if sparse.issparse(points) and not _takes_sparse(regressor) else None
        self._points = _inputs(points, self._columns)

    def trained(self, cells: Codes, targets: Floats, width: int) -> tuple[Regression, Floats]:
        """Fit targets for these cells, and return the function and its value for every cell.

        A cell is a state or, if `width` counts the actions, a state and an action.
        """
        states, actions = np.divmod(cells, width or 1)
        regressor = _fresh(self._regressor)
        regressor.fit(_with_actions(self._points[states], actions, width), targets)
        function = Regression(self._encoder, self._columns, regressor, width)
        return function, function.at(self._points).ravel()

    def trained_with_actions(
        self, states: Codes, actions: Floats, targets: Floats
    ) -> Callable[[Codes, Floats], Floats]:
        """The function of states and of continuous actions that fits these targets."""
        regressor = _fresh(self._regressor)
        regressor.fit(_beside(self._points[states], actions), targets)
        return lambda states, actions: np.ravel(regressor.predict(_beside(self._points[states], actions))).astype(float)


def _is_default(regressor: Any) -> bool:
    return isinstance(regressor, str) and regressor == "trees"


def _fresh(regressor: Any) -> Any:
    """A copy that has forgotten any training, where scikit-learn's conventions allow that."""
    if not _is_default(regressor):
        if hasattr(regressor, "get_params") and find_spec("sklearn"):
            from sklearn.base import clone

            return clone(regressor)
        return deepcopy(regressor)
    try:
        from sklearn.ensemble import HistGradientBoostingRegressor
    except ImportError:
        raise InputError(
            'The default regressor needs scikit-learn. In a clone of vhat, run: pip install ".[trees]"'
        ) from None
    return HistGradientBoostingRegressor(random_state=0)


def _takes_sparse(regressor: Any) -> bool:
    try:
        return bool(regressor.__sklearn_tags__().input_tags.sparse)
    except AttributeError:
        return False


def _inputs(points: Any, columns: Integers | None) -> Any:
    if columns is None:
        return points
    if points.shape[0] * len(columns) > MOST_ENTRIES:
        raise InputError(
            f"This regressor takes only dense inputs, and these would have over {MOST_ENTRIES:,} entries. "
            "Use fewer features, or none."
        )
    return points[:, columns].toarray()


def _with_actions(points: Any, actions: Any, width: int) -> Any:
    return _beside(points, np.eye(width)[actions]) if width else points


def _beside(points: Any, more: Floats) -> Any:
    from scipy import sparse

    return sparse.hstack([points, more], format="csr") if sparse.issparse(points) else np.hstack([points, more])
