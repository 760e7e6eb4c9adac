"""Conversion of WOE to integer scorecard points. Frozen models use it, so it imports only NumPy."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def compute_points(woe: np.ndarray, points_per_woe: ArrayLike) -> NDArray[np.int64]:
    """Scale each weight of evidence by ``points_per_woe`` and round it to the nearest integer.

    :param points_per_woe: A scalar, or one factor for each column of ``woe``.
    """
    return np.rint(woe * np.asarray(points_per_woe)).astype(np.int64)
