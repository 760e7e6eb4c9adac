"""Routing of sample weights and borrower IDs to the steps of a pipeline."""

from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from xaihelpers.errors import InputError
from xaihelpers.features.weighted_target import WeightedTarget


class LoanPipeline(Pipeline):
    """A ``Pipeline`` whose ``fit`` routes ``sample_weight`` and ``borrowers`` to every step."""

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        borrowers: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        step_params = _build_step_params(self, y, sample_weight, borrowers)
        return super().fit(X, y, **(step_params | params))


def build_fit_params(
    estimator: object,
    y: ArrayLike | None,
    sample_weight: ArrayLike | None,
    borrowers: ArrayLike | None,
) -> dict[str, ArrayLike | None]:
    """Return the ``estimator.fit`` keyword arguments for ``sample_weight`` and ``borrowers``.

    An estimator that accepts only ``sample_weight`` gets weights rescaled to the effective sample
    size. A transformer that accepts neither parameter is fitted unweighted.

    :raises InputError: If there are weights and a classifier does not accept them.
    """
    if sample_weight is None and borrowers is None:
        return {}
    if not hasattr(estimator, "fit"):  # A pipeline step can be None or "passthrough".
        return {}
    if has_fit_parameter(estimator, "borrowers"):
        return {"sample_weight": sample_weight, "borrowers": borrowers}
    if isinstance(estimator, Pipeline):
        return _build_step_params(estimator, y, sample_weight, borrowers)
    if has_fit_parameter(estimator, "sample_weight"):
        return {"sample_weight": WeightedTarget(y, sample_weight, borrowers).weights}
    if sample_weight is not None and is_classifier(estimator):
        raise InputError(
            f"The loans have sample weights, but {type(estimator).__name__}.fit has no "
            "`sample_weight` parameter."
        )
    return {}


def _build_step_params(
    pipeline: Pipeline,
    y: ArrayLike | None,
    sample_weight: ArrayLike | None,
    borrowers: ArrayLike | None,
) -> dict[str, ArrayLike | None]:
    """Return the fit parameters of the steps of ``pipeline``, keyed by ``step__parameter``."""
    params = {}
    for step_name, step in pipeline.steps:
        for parameter, value in build_fit_params(step, y, sample_weight, borrowers).items():
            params[f"{step_name}__{parameter}"] = value
    return params
