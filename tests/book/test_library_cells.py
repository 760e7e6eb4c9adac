"""Cells tagged ``library-example`` need only their chapter's first cell, and are idempotent."""

import sys
from functools import wraps
from numbers import Number
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
import pytest

NOTEBOOK_DIRECTORY = Path(__file__).parents[2] / "notebooks"
CELL_FILENAME_PREFIX = "<cell "
HIDDEN_INPUT_TAGS = {"hide-input", "remove-input", "remove-cell"}
EXPECTED_CALLS = {
    "06_models": {"Model.compile", "Model.fit"},
    "07_interpretation": {"DeepExplainer.shap_values"},
    "08_explainers": {
        "PermutationExplainer.__call__",
        "KernelExplainer.shap_values",
        "DeepExplainer.shap_values",
        "LimeTabularExplainer.explain_instance",
    },
}


@pytest.fixture(autouse=True)
def study_environment(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XAIHELPERS_STUDY", "credit-data")
    monkeypatch.setenv("XAIHELPERS_CACHE", str(tmp_path_factory.getbasetemp() / "library_fits"))
    with plt.rc_context():
        yield
    plt.close("all")


@pytest.fixture
def keras_calls(monkeypatch):
    """The library methods that a cell has called directly, and that used a ``keras.Model``."""
    # xaihelpers sets the environment variables that Keras and TensorFlow read on import.
    import xaihelpers  # noqa: F401

    # isort: split
    import keras
    import shap
    from lime.lime_tabular import LimeTabularExplainer

    recorded_calls = set()
    prediction_count = 0
    original_predict_on_batch = keras.Model.predict_on_batch

    def count_prediction(model, inputs):
        nonlocal prediction_count
        prediction_count += 1
        return original_predict_on_batch(model, inputs)

    def install_spy(owner_class, method_name, get_model=None):
        """Patch a method to record its calls that use a Keras model.

        If ``get_model`` is ``None``, a call is recorded only if it triggers a Keras prediction.
        """
        original_method = getattr(owner_class, method_name)

        @wraps(original_method)
        def record_call(instance, *args, **kwargs):
            caller_filename = sys._getframe(1).f_code.co_filename
            initial_prediction_count = prediction_count
            result = original_method(instance, *args, **kwargs)
            if get_model is None:
                used_keras = prediction_count > initial_prediction_count
            else:
                used_keras = isinstance(get_model(instance), keras.Model)
            if used_keras and caller_filename.startswith(CELL_FILENAME_PREFIX):
                recorded_calls.add(f"{owner_class.__name__}.{method_name}")
            return result

        monkeypatch.setattr(owner_class, method_name, record_call)

    monkeypatch.setattr(keras.Model, "predict_on_batch", count_prediction)
    install_spy(keras.Model, "compile", get_model=lambda model: model)
    install_spy(keras.Model, "fit", get_model=lambda model: model)
    install_spy(shap.DeepExplainer, "shap_values", get_model=lambda deep: deep.explainer.model)
    install_spy(shap.PermutationExplainer, "__call__")
    install_spy(shap.KernelExplainer, "shap_values")
    install_spy(LimeTabularExplainer, "explain_instance")
    return recorded_calls


def read_code_cells(chapter_name):
    notebook = nbformat.read(NOTEBOOK_DIRECTORY / f"{chapter_name}.ipynb", as_version=4)
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def get_tags(cell):
    return set(cell.metadata.get("tags", ()))


def execute_cell(cell, namespace):
    exec(compile(cell.source, f"{CELL_FILENAME_PREFIX}{cell.id}>", "exec"), namespace)


def copy_numeric_state(value):
    """Copy the numbers, arrays, tables and Keras weights in ``value``. Other objects give None."""
    import keras
    import shap

    match value:
        case Number():
            return value
        case np.ndarray() | pd.Series() | pd.DataFrame():
            return copy_array(value)
        case shap.Explanation():
            return copy_array(value.values)
        case keras.Model():
            return value.get_weights()
        case dict():
            return {key: copy_numeric_state(item) for key, item in value.items()}
        case list() | tuple():
            return [copy_numeric_state(item) for item in value]
    return None


def copy_array(values):
    array = np.array(values)
    # NumPy's assertions treat NaN as equal to NaN only in a numeric array.
    return array.astype(str) if array.dtype == object else array


# A kernel shows a library's UserWarning to the reader, and hides its DeprecationWarning.
@pytest.mark.filterwarnings(
    "error::UserWarning", "ignore:IProgress not found", "ignore::DeprecationWarning:gast.astn"
)
@pytest.mark.parametrize("chapter_name", EXPECTED_CALLS)
def test_library_cells_run_in_isolation_and_are_idempotent(chapter_name, keras_calls):
    setup_cell, *other_cells = read_code_cells(chapter_name)
    library_cells = [cell for cell in other_cells if "library-example" in get_tags(cell)]
    namespace = {}
    execute_cell(setup_cell, namespace)

    for cell in library_cells:
        execute_cell(cell, namespace)
        first_state = copy_numeric_state(namespace)
        execute_cell(cell, namespace)
        second_state = copy_numeric_state(namespace)
        np.testing.assert_equal(second_state, first_state, err_msg=f"Second run of {cell.id}")

    assert keras_calls >= EXPECTED_CALLS[chapter_name]


@pytest.mark.parametrize("chapter_name", EXPECTED_CALLS)
def test_setup_cell_and_library_cells_are_visible(chapter_name):
    setup_cell, *other_cells = read_code_cells(chapter_name)
    library_cells = [cell for cell in other_cells if "library-example" in get_tags(cell)]

    assert library_cells
    for cell in (setup_cell, *library_cells):
        assert not get_tags(cell) & HIDDEN_INPUT_TAGS, cell.id
