"""Detection of categories that are absent from a frozen model's training data."""

import re

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from xaihelpers.features.encoding import CategoryBins, FeatureEncoding
from xaihelpers.io.category_parsing import normalize_category
from xaihelpers.serving.feature_profiles import FeatureProfile

# In a model file, only its label identifies the bin that has the pooled rare categories.
POOLED_BIN_LABEL_PATTERN = re.compile(r"\d rare categor(y|ies)$")


def find_valid_categories(
    encoding: FeatureEncoding, profile: FeatureProfile
) -> frozenset[str] | None:
    """Return the normalized training categories in ``encoding`` and ``profile``.

    Return ``None`` if training pooled rare categories. Their names are not stored, so every unknown
    category is valid and is scored as a rare category.
    """
    assert isinstance(encoding.bins, CategoryBins)
    if any(map(POOLED_BIN_LABEL_PATTERN.search, encoding.bins.labels)):
        return None
    groups = encoding.bins.groups
    encoded_names = {normalize_category(category) for group in groups for category in group}
    profile_names = set(map(normalize_category, profile.bins.categories or ()))
    # Indicator inputs pool rare categories with the reference level, which has no label. A category
    # that is rare in the profile is not pooled if the encoding names it, as sample weights allow.
    has_rare_categories = profile.groups["all"].proportions[-2] > 0
    if has_rare_categories and encoded_names <= profile_names:
        return None
    return frozenset(encoded_names | profile_names)


def find_unknown_categories(
    values: np.ndarray | ExtensionArray, valid_categories: frozenset[str]
) -> np.ndarray:
    """Return a mask of the ``values`` that are neither missing nor in ``valid_categories``."""
    if isinstance(values, pd.Categorical):
        is_unknown = find_unknown_categories(values.categories.to_numpy(), valid_categories)
        # The code of a missing value is -1, which selects the last element.
        return np.append(is_unknown, False)[values.codes]
    is_unknown_list = [
        not pd.isna(value) and normalize_category(value) not in valid_categories for value in values
    ]
    return np.array(is_unknown_list, dtype=bool)
