"""Tests of `fingerprint`. The tests of `compare` cover its reproducibility across processes."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import BaggingClassifier, HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import xaihelpers as xh
from xaihelpers.features.encoding import FeatureEncoding, NumericBins


@pytest.fixture(scope="module")
def study():
    return xh.load_study("simulated:1000")


def copy_by_pickling(model):
    return pickle.loads(pickle.dumps(model))


def increment_first_element(array):
    """Replace the first element of `array` with the next larger float."""
    array.flat[0] = np.nextafter(array.flat[0], np.inf)


def make_numeric_data(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(100, 2)), columns=["a", "b"])
    return X, (X.a + rng.normal(size=100) > 0).astype(int)


def make_network_pipeline():
    """Build a fitted pipeline from constants, so that no value depends on the platform."""
    encoder = xh.WOEEncoder()
    bins = NumericBins(np.array([1.5]))
    encoder.encodings_ = {"x": FeatureEncoding(bins, {"x": np.array([0.5, -0.25, 0, 0])})}
    network = xh.NetworkClassifier()
    network.layers_ = [
        (np.array([[1.0, -2.0]]), np.array([0.0, 0.5]), "tanh"),
        (np.array([[0.75], [1.5]]), np.array([-1.0]), "sigmoid"),
    ]
    return make_pipeline(encoder, network)


@pytest.mark.parametrize("name", ["logistic_woe", "boosted_trees", "random_forest"])
def test_fingerprint_depends_on_training_rows_but_not_on_prediction_or_pickling(study, name):
    estimator = xh.make_model(name, study)
    split = study.split()
    model = xh.fit(estimator, split.train)
    expected = xh.fingerprint(model)
    xh.risk(model, split.test.X)
    assert re.fullmatch(r"([0-9a-f]{4}-?){3}", expected)
    assert xh.fingerprint(model) == xh.fingerprint(copy_by_pickling(model)) == expected
    assert xh.fingerprint(xh.fit(estimator, study.split(seed=1).train)) != expected


@pytest.mark.parametrize("name", ["boosted_trees", "random_forest"])
def test_fingerprint_differs_between_tree_ensemble_seeds(study, name):
    models = [xh.fit(xh.make_model(name, study, seed), study.split().train) for seed in (1, 2)]
    assert xh.fingerprint(models[0]) != xh.fingerprint(models[1])


def test_fingerprint_changes_with_coefficient_or_bin_edge(study):
    model = xh.fit_models(study, ["logistic_woe"])["logistic_woe"]
    coefficient_variant = copy_by_pickling(model)
    increment_first_element(coefficient_variant[-1].coef_)
    edge_variant = copy_by_pickling(model)
    all_bins = edge_variant["encode"].bins_.values()
    bins = next(bins for bins in all_bins if isinstance(bins, NumericBins) and len(bins.edges))
    increment_first_element(bins.edges)
    assert len(set(map(xh.fingerprint, [model, coefficient_variant, edge_variant]))) == 3


def test_fingerprint_changes_with_woe_value_and_each_network_array():
    model = make_network_pipeline()
    arrays = [model[0].encodings_["x"].inputs["x"]]
    for kernel, bias, _ in model[-1].layers_:
        arrays += [kernel, bias]
    fingerprints = {xh.fingerprint(model)}
    for array in arrays:
        increment_first_element(array)
        fingerprints.add(xh.fingerprint(model))
    assert len(fingerprints) == len(arrays) + 1


def test_fingerprint_changes_with_forest_threshold_or_node_value(study):
    model = xh.fit_models(study, ["random_forest"])["random_forest"]
    tree = model[-1].estimators_[-1].tree_
    fingerprints = {xh.fingerprint(model)}
    for array in (tree.threshold, tree.value):
        increment_first_element(array)
        fingerprints.add(xh.fingerprint(model))
    assert len(fingerprints) == 3


def test_fingerprint_of_constant_model_matches_pinned_value():
    """Refactoring must not change this value, because frozen models store their fingerprint."""
    assert xh.fingerprint(make_network_pipeline()) == "b810-0725-b81c"


@pytest.mark.parametrize("name", ["logistic_woe", "logistic_raw", "boosted_trees", "random_forest"])
def test_fingerprint_is_invariant_to_class_and_step_names(study, name):
    model = xh.fit_models(study, [name])[name]
    expected = xh.fingerprint(model)
    encodings = model["encode"].encodings_.values()
    steps = [step for _, step in model.steps]
    for instance in [*steps, *encodings, *(encoding.bins for encoding in encodings)]:
        instance.__class__ = type("Renamed", (type(instance),), {})
    renamed_model = Pipeline([(f"step_{index}", step) for index, step in enumerate(steps)])
    assert xh.fingerprint(renamed_model) == expected


def test_fingerprint_depends_on_attribute_values_but_not_names():
    class CustomEstimator(BaseEstimator):
        def fit(self, X, y):
            return self

    def compute_fingerprint(**attributes):
        estimator = CustomEstimator()
        vars(estimator).update(attributes)
        return xh.fingerprint(make_pipeline(estimator))

    expected = compute_fingerprint(slope_=2.0, intercept_=1.0)
    assert compute_fingerprint(coefficient_=2.0, offset_=1.0) == expected
    assert compute_fingerprint(slope_=1.0, intercept_=2.0) != expected


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        BaggingClassifier(
            make_pipeline(xh.WOEEncoder(), xh.IVSelector(), LogisticRegression()),
            n_estimators=2,
            random_state=0,
        ),
        HistGradientBoostingClassifier(max_iter=3),
        LGBMClassifier(n_estimators=3, verbose=-1),
        KNeighborsClassifier(),
        MLPClassifier(hidden_layer_sizes=2, max_iter=3, random_state=0),
        SVC(),
        make_pipeline(
            make_column_transformer((StandardScaler(), make_column_selector(dtype_include=float))),
            LogisticRegression(),
        ),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_fingerprint_of_external_estimator_depends_only_on_fitted_values(estimator):
    X, y = make_numeric_data(seed=0)
    model = make_pipeline(estimator).fit(X, y)
    expected = xh.fingerprint(model)
    model.predict(X)
    assert xh.fingerprint(model) == xh.fingerprint(copy_by_pickling(model)) == expected
    assert xh.fingerprint(model.fit(*make_numeric_data(seed=1))) != expected


def test_fingerprint_includes_steps_inside_feature_union_and_frozen_estimator():
    X, y = make_numeric_data(seed=0)
    scaler = StandardScaler().fit(X)
    model = make_pipeline(make_union(FrozenEstimator(scaler)), LogisticRegression()).fit(X, y)
    original_fingerprint = xh.fingerprint(model)
    increment_first_element(scaler.mean_)
    assert xh.fingerprint(model) != original_fingerprint
