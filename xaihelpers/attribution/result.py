"""A subclass of ``shap.Explanation`` with method metadata, and feature labels for plots."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import shap
from slicer import Obj

from xaihelpers.attribution.arrays import Attributions

if TYPE_CHECKING:
    from xaihelpers.data.study import Study


class Explanation(shap.Explanation):
    """A ``shap.Explanation`` with metadata that is preserved by slicing and copying.

    ``method``, ``scale``, ``error`` and ``standard_errors`` are documented in :func:`explain`.
    ``background`` is the background table, and ``index`` holds the labels of the explained rows.
    ``model`` is the explained model, which :func:`adverse_reasons` uses.
    """

    method: str
    scale: str
    error: float
    background: pd.DataFrame
    index: Any
    model: Any = None
    # Converting a mixed-dtype table to an object array costs far more time and memory than
    # computing the values, so the conversion is deferred until ``data`` is first read.
    _deferred_data: pd.DataFrame | pd.Series | None = None

    @classmethod
    def from_attributions(
        cls, result: Attributions, rows: pd.DataFrame, classes: Iterable | None = None
    ) -> Self:
        """Create an explanation from ``result`` and the ``rows`` that it explains.

        :param classes: The class labels, which name the outputs of a multiclass result.
        """
        output_names = None
        if result.values.ndim == 3 and classes is not None:
            output_names = [str(label) for label in classes]
        explanation = cls(
            result.values,
            base_values=np.full((len(rows), *np.shape(result.base_value)), result.base_value),
            data=np.broadcast_to(0.0, rows.shape),  # A placeholder for the deferred data.
            feature_names=[str(column) for column in rows.columns],
            output_names=output_names,
            error_std=result.standard_errors,
        )
        explanation.method = result.method
        explanation.scale = result.scale
        explanation.error = result.error
        explanation.background = result.background
        explanation.index = rows.index
        explanation._deferred_data = rows
        return explanation

    @property
    def data(self) -> Any:
        """The feature values of the explained rows, converted to an array on first access."""
        if self._deferred_data is not None:
            self.data = _wrap_for_slicer(self._deferred_data.to_numpy())
        return super().data

    @data.setter
    def data(self, feature_values: Any) -> None:
        self._deferred_data = None
        shap.Explanation.data.fset(self, feature_values)

    @property
    def standard_errors(self) -> np.ndarray | None:
        """The standard error of each value for the permutation method; otherwise ``None``."""
        return self.error_std

    def to_frame(self) -> pd.DataFrame:
        """Return the values of one class as a DataFrame of shape (applicants, features)."""
        return pd.DataFrame(self.values, index=self.index, columns=self.feature_names)

    def __getstate__(self) -> dict[str, Any]:
        # The model may not be picklable.
        return self.__dict__ | {"model": None}

    def __copy__(self) -> Self:
        return self._from_attributes(self.__dict__ | super().__copy__().__dict__)

    def __getitem__(self, key: Any) -> Self:
        row_key = key[0] if isinstance(key, tuple) else key
        selects_rows = isinstance(row_key, int | np.integer | slice | list | np.ndarray)
        source = self
        deferred_rows = None
        if self._deferred_data is not None and selects_rows and not isinstance(key, tuple):
            # Slice the placeholder, so that only the selected rows are ever converted.
            source = self._from_attributes(self.__dict__ | {"_deferred_data": None})
            deferred_rows = self._deferred_data
        sliced = shap.Explanation.__getitem__(source, key)
        result = self._from_attributes(source.__dict__ | sliced.__dict__)
        if deferred_rows is not None:
            result._deferred_data = deferred_rows.iloc[row_key]
        has_row_index = isinstance(self.index, pd.Index) and len(self.index) == len(self.values)
        if selects_rows and has_row_index:
            result.index = self.index[row_key]
        return result

    @classmethod
    def _from_attributes(cls, attributes: dict[str, Any]) -> Self:
        """Create an instance with a copy of ``attributes`` as its state, without ``__init__``."""
        instance = object.__new__(cls)
        instance.__dict__.update(attributes)
        return instance


def labelled(explanation: Explanation, study: Study) -> Explanation:
    """Return a copy of ``explanation`` with the labels and value formats of ``study``.

    ``display_data`` holds the feature values as strings. ``data`` holds the numeric values that
    determine a plot's colours, with NaN for categories, special codes and missing values, which
    have no order.
    """
    raw_values = np.atleast_2d(explanation.data)
    formatted_values = np.empty(raw_values.shape, dtype=object)
    numeric_values = np.full(raw_values.shape, np.nan)
    for index, name in enumerate(explanation.feature_names):
        feature = study.features[name]
        codes, unique_values = pd.factorize(raw_values[:, index], use_na_sentinel=False)
        descriptions = np.array([feature.describe(value) for value in unique_values], dtype=object)
        formatted_values[:, index] = descriptions[codes]
        if feature.kind == "numeric":
            column = pd.to_numeric(pd.Series(raw_values[:, index]), errors="coerce")
            numeric_values[:, index] = column.mask(column.isin(list(feature.special_codes)))

    # Copying the attributes also preserves those set on a plain shap.Explanation.
    result = Explanation._from_attributes(explanation.__dict__)
    data_shape = explanation.data.shape
    shap.Explanation.__init__(
        result,
        explanation.values,
        base_values=explanation.base_values,
        data=numeric_values.reshape(data_shape),
        feature_names=[study.labels[name] for name in explanation.feature_names],
        error_std=explanation.error_std,
    )
    result.display_data = _wrap_for_slicer(formatted_values.reshape(data_shape))
    return result


def _wrap_for_slicer(array: np.ndarray) -> Obj:
    """Wrap ``array`` in a slicer ``Obj`` with explicit dimensions.

    Otherwise shap infers the dimensions of an object array by inspecting every element.
    """
    wrapper = Obj(np.empty((0,) * array.ndim))
    wrapper.o = array
    return wrapper
