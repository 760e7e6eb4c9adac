"""Encoding of a single applicant, for which the overhead of NumPy's array operations dominates."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from xaihelpers.features.encoding import FeatureEncoding, NumericBins
from xaihelpers.serving.row_parsing import FeatureArrays

MAX_CACHED_CATEGORIES = 256


class RowEncoder:
    """A scalar implementation of :func:`encode_features` for one row, with identical output."""

    def __init__(self, encodings: Mapping[str, FeatureEncoding]) -> None:
        self._value_encoders: dict[str, Callable[[Any], list[float]]] = {}
        for name, encoding in encodings.items():
            if isinstance(encoding.bins, NumericBins):
                self._value_encoders[name] = NumberEncoder(encoding, encoding.bins).encode_number
            else:
                self._value_encoders[name] = CategoryEncoder(encoding).encode_category

    def encode_row(self, columns: FeatureArrays) -> np.ndarray:
        """Return the inputs of shape (1, inputs), for ``columns`` of length 1."""
        inputs: list[float] = []
        for name, encode_value in self._value_encoders.items():
            inputs += encode_value(columns[name][0])
        return np.array([inputs])


class NumberEncoder:
    """The encoding of one numeric feature, as Python lists."""

    def __init__(self, encoding: FeatureEncoding, bins: NumericBins) -> None:
        self._edges = bins.edges.tolist()
        special_codes = list(bins.special_codes)
        special_bin_indices = bins.locate(special_codes).tolist()
        self._bin_index_by_code = dict(zip(special_codes, special_bin_indices, strict=True))
        self._missing_bin_index = bins.locate([math.nan]).item()
        self._inputs_by_bin = np.transpose(list(encoding.inputs.values())).tolist()
        self._knots = encoding.knots
        self._curve_by_input_index = {
            input_index: encoding.curves[name]
            for input_index, name in enumerate(encoding.inputs)
            if name in encoding.curves
        }

    def encode_number(self, value: float) -> list[float]:
        """Return the model inputs that encode the number ``value``."""
        number = float(value)
        if math.isnan(number):
            return self._inputs_by_bin[self._missing_bin_index]
        if number in self._bin_index_by_code:
            return self._inputs_by_bin[self._bin_index_by_code[number]]
        inputs = self._inputs_by_bin[bisect_left(self._edges, number)].copy()
        for input_index, curve in self._curve_by_input_index.items():
            inputs[input_index] = np.interp(number, self._knots, curve)
        return inputs


class CategoryEncoder:
    """The encoding of one categorical feature, with a bounded cache of its results."""

    def __init__(self, encoding: FeatureEncoding) -> None:
        self._encoding = encoding
        self._inputs_by_category: dict[str | None, list[float]] = {}

    def encode_category(self, value: object) -> list[float]:
        """Return the model inputs that encode ``value``. A non-string is encoded as missing."""
        category = value if isinstance(value, str) else None
        if category in self._inputs_by_category:
            return self._inputs_by_category[category]
        inputs = [values.item() for values in self._encoding.encode_column([category])]
        if len(self._inputs_by_category) < MAX_CACHED_CATEGORIES:
            self._inputs_by_category[category] = inputs
        return inputs
