"""Input validation for the transformers, which accept a DataFrame or an array."""

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from xaihelpers.validation import select_columns


def validate_frame(
    transformer: BaseEstimator, X: ArrayLike, columns: list[str] | None, *, reset: bool
) -> pd.DataFrame:
    """Return ``X`` as a DataFrame that has exactly ``columns``.

    A DataFrame's columns are selected by name, and an array's are named by position.

    :param columns: ``None`` keeps all columns, and names those of an array ``x0``, ``x1``, ...
    :param reset: Set ``n_features_in_`` and ``feature_names_in_`` on ``transformer``, as ``fit``
        must. Otherwise ``X`` is checked against them.
    """
    if isinstance(X, pd.DataFrame):
        frame = select_columns(X, list(X.columns.unique()) if columns is None else columns)
        validate_data(transformer, frame, reset=reset, skip_check_array=True)
        return frame
    allow_nan = transformer.__sklearn_tags__().input_tags.allow_nan
    array = check_array(X, ensure_all_finite=not allow_nan, estimator=transformer)
    validate_data(transformer, array, reset=reset, skip_check_array=True)
    if columns is None:
        columns = [f"x{index}" for index in range(array.shape[1])]
    return pd.DataFrame(array, columns=columns)
