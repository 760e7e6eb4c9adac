"""scikit-learn's estimator checks, on every public estimator and every step of `make_model`."""

from unittest.mock import patch

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import ClassifierTags
from sklearn.utils.estimator_checks import parametrize_with_checks

import xaihelpers as xh
from xaihelpers.data.schema import Feature
from xaihelpers.features.encoders import RawEncoder, TreeEncoder
from xaihelpers.features.monotone import MonotoneEncoder
from xaihelpers.features.selection import ScorecardSelector
from xaihelpers.models.logistic import Logistic
from xaihelpers.models.pipeline import LoanPipeline
from xaihelpers.models.trees import BoostedTrees, Forest, MonotoneTrees

pytestmark = pytest.mark.filterwarnings("ignore:Even though the `tf.config")  # eager execution


class BinaryLabelsMixin:
    """Encode any two labels as 0 and 1. Other targets are passed to the estimator unchanged."""

    def fit(self, X, y, sample_weight=None):
        if y is not None:
            labels = np.unique(np.asarray(y))
            if len(labels) == 2:
                y = (np.asarray(y) == labels[1]).astype(int)
        return super().fit(X, y, sample_weight=sample_weight)


class BinaryTransformerMixin(BinaryLabelsMixin):
    """Make the checks generate binary targets for a transformer."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags


class NumericFeaturesMixin(BinaryTransformerMixin):
    """Declare one numeric feature for each column, since the checks vary the column count."""

    def fit(self, X, y, sample_weight=None):
        shape = np.asarray(X).shape
        columns = getattr(X, "columns", [f"x{index}" for index in range(shape[-1] if shape else 0)])
        with patch.object(self, "features", dict.fromkeys(columns, Feature())):
            return super().fit(X, y, sample_weight)


class CheckedWOEEncoder(BinaryTransformerMixin, xh.WOEEncoder):
    pass


class CheckedRawEncoder(NumericFeaturesMixin, RawEncoder):
    pass


class CheckedTreeEncoder(NumericFeaturesMixin, TreeEncoder):
    pass


class CheckedMonotoneEncoder(NumericFeaturesMixin, MonotoneEncoder):
    pass


class CheckedIVSelector(BinaryTransformerMixin, xh.IVSelector):
    pass


class CheckedScorecardSelector(BinaryTransformerMixin, ScorecardSelector):
    pass


class CheckedL1Selector(BinaryTransformerMixin, xh.L1Selector):
    pass


class CheckedLogistic(BinaryLabelsMixin, Logistic):
    pass


class CheckedSignedLogistic(BinaryLabelsMixin, xh.SignedLogistic):
    pass


class CheckedNetworkClassifier(BinaryLabelsMixin, xh.NetworkClassifier):
    pass


class CheckedBoostedTrees(BinaryLabelsMixin, BoostedTrees):
    pass


class CheckedMonotoneTrees(BinaryLabelsMixin, MonotoneTrees):
    pass


class CheckedForest(BinaryLabelsMixin, Forest):
    pass


class CheckedLoanPipeline(BinaryLabelsMixin, LoanPipeline):
    pass


BOOSTING_PARAMS = {"n_estimators": 20, "early_stopping_rounds": 5, "random_state": 0, "n_jobs": 1}
ESTIMATORS = [
    CheckedWOEEncoder(),
    CheckedRawEncoder({}),
    CheckedTreeEncoder({}),
    CheckedMonotoneEncoder({}),
    CheckedIVSelector(),
    CheckedScorecardSelector(),
    CheckedL1Selector(penalties=(0.1, 0.01)),
    CheckedLogistic(solver="newton-cholesky", tol=1e-8),
    CheckedSignedLogistic(),
    CheckedNetworkClassifier(steps=3, learning_rate=0.5),
    CheckedBoostedTrees(**BOOSTING_PARAMS),
    CheckedMonotoneTrees(**BOOSTING_PARAMS),
    CheckedForest(n_estimators=5),
    CheckedLoanPipeline(
        [
            ("select", xh.L1Selector((0.01,))),
            ("model", Logistic(tol=1e-8, solver="newton-cholesky")),
        ]
    ),
]
EXPECTED_FAILURES = {
    ClassifierMixin | LoanPipeline: {
        "check_classifiers_classes": "`classes_` is always [0, 1]: other labels are rejected.",
    },
    Logistic: {
        "check_class_weight_balanced_linear_classifier": (
            "It keys `class_weight` by the labels -1 and 1, and the labels must be 0 and 1."
        ),
    },
    xh.NetworkClassifier: {
        "check_sample_weight_equivalence_on_dense_data": (
            "Keras trains in float32, whose rounding error exceeds the check's tolerance of 1e-7."
        ),
    },
    BoostedTrees: {
        "check_sample_weight_equivalence_on_dense_data": (
            "The early-stopping split is drawn by row, so repeating a row changes the split."
        ),
    },
    LoanPipeline: dict.fromkeys(
        ["check_estimators_overwrite_params", "check_dont_overwrite_parameters"],
        "scikit-learn's `Pipeline.fit` fits `steps` in place, and fails this check itself.",
    ),
}


@pytest.fixture(scope="module", autouse=True)
def eager_execution():
    """Run Keras eagerly, since tracing a graph takes longer than a few training steps."""
    import tensorflow as tf

    tf.config.run_functions_eagerly(True)
    yield
    tf.config.run_functions_eagerly(False)


def get_expected_failures(estimator):
    failures = {}
    for estimator_type, reasons in EXPECTED_FAILURES.items():
        if isinstance(estimator, estimator_type):
            failures |= reasons
    return failures


@parametrize_with_checks(
    ESTIMATORS, expected_failed_checks=get_expected_failures, xfail_strict=True
)
def test_estimator_passes_scikit_learn_check(estimator, check):
    check(estimator)


def test_every_public_estimator_and_pipeline_step_is_checked():
    exports = [getattr(xh, name) for name in xh.__all__]
    classes = {export for export in exports if isinstance(export, type)}
    study = xh.load_study("simulated:2000")
    for name in xh.MODEL_LABELS:
        pipeline = xh.make_model(name, study)
        classes |= {type(pipeline), *(type(step) for _, step in pipeline.steps)}
    expected = {
        cls
        for cls in classes
        if issubclass(cls, BaseEstimator) and cls.__module__.startswith("xaihelpers")
    }
    assert {type(estimator).__bases__[-1] for estimator in ESTIMATORS} == expected


@pytest.mark.parametrize("name", ["boosted_trees", "monotone_trees", "random_forest"])
def test_tree_ensemble_refit_preserves_parameters_and_matches_clone(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    y = (X[:, 0] + rng.logistic(size=600) > 1).astype(int)
    model = xh.make_model(name, xh.load_study("simulated:2000"))[-1].set_params(n_estimators=10)
    unfitted = clone(model)
    model.fit(X[:200, :2], y[:200]).fit(X, y)
    np.testing.assert_equal(model.get_params(), unfitted.get_params())
    np.testing.assert_array_equal(model.predict_proba(X), unfitted.fit(X, y).predict_proba(X))
