"""The coefficients of a logistic regression as odds ratios, with standard errors."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from xaihelpers.data.loans import Loans
from xaihelpers.errors import InputError
from xaihelpers.evaluation.intervals import Z_95, Estimate, SampleDesign
from xaihelpers.features.weighted_target import WeightedTarget, get_default_mask
from xaihelpers.models.logistic import compute_row_weights

INTERCEPT_LABEL = "(intercept)"
CHUNK_ROWS = 20_000


def odds_ratios(
    model: BaseEstimator,
    X: pd.DataFrame | Loans,
    y: ArrayLike | Loans | None = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> pd.DataFrame:
    """Return the coefficients and odds ratios of a fitted logistic regression.

    The table has a row for ``(intercept)`` and for each model input, and the columns ``weight``
    (the coefficient), ``standard_error``, ``odds_ratio`` (an estimate, for a one-unit increase of
    the input) and ``note``. The coefficients are read from ``model``, which is not refitted.

    Standard errors are computed from the Hessian of the loss, including any L2 penalty. With class
    weights, sample weights or borrowers, they are sandwich standard errors, in which each borrower
    is one observation regardless of weight. They are conditional on the inputs, so they do not
    account for binning or feature selection on the same rows.

    A coefficient has a ``note``, and no standard error or confidence interval, in three cases:
    ``collinear``, if the input is a linear combination of other inputs; ``separates``, if the
    input alone separates defaults from good loans; and ``held at 0``, if its sign constraint is
    active.

    :param X: The training :class:`Loans`, whose sample weights and borrowers are used as in
        :func:`fit`; or the training features, with the target in ``y``.
    :param sample_weight: The sample weights that were passed to the model's ``fit`` method.
    """
    estimator = model[-1] if isinstance(model, Pipeline) else model
    _validate_estimator(estimator)
    l2_penalties = _compute_l2_penalties(estimator)
    if isinstance(X, Loans):
        if y is None:
            y = X
        X = X.X
    if y is None:
        raise InputError("y is None, expected the target. Pass y, or pass a Loans object as X.")
    is_default = get_default_mask(y.y if isinstance(y, Loans) else y)
    if len(is_default) != len(X):
        raise InputError(f"y has length {len(is_default)}, expected {len(X)} (the length of X).")
    design = _build_training_design(estimator, y, is_default, sample_weight)
    inputs = _transform_inputs(model, estimator, X)

    coefficients = np.r_[estimator.intercept_, estimator.coef_[0]]
    is_free = np.ones(len(coefficients), dtype=bool)
    if getattr(estimator, "sign", 0):
        is_free[1:] = coefficients[1:] != 0

    hessian, score_covariance = _compute_sandwich_terms(coefficients, inputs, is_default, design)
    free_block = np.ix_(is_free, is_free)
    if score_covariance is not None:
        score_covariance = score_covariance[free_block]
    standard_errors = np.full(len(coefficients), np.nan)
    is_collinear = np.zeros(len(coefficients), dtype=bool)
    standard_errors[is_free], is_collinear[is_free] = _compute_standard_errors(
        hessian[free_block], score_covariance, np.diag(l2_penalties[is_free])
    )

    has_weight = design.weights > 0
    is_separating = [False]  # The intercept.
    for _, column in inputs.items():
        is_separating.append(_has_separation(column.to_numpy(float), is_default, has_weight))
    notes = np.select(
        condlist=[~is_free, is_separating, is_collinear],
        choicelist=["held at 0", "separates", "collinear"],
        default="",
    )
    standard_errors[notes != ""] = np.nan

    margins = Z_95 * standard_errors
    with np.errstate(over="ignore"):
        ratio_estimates = np.exp([coefficients, coefficients - margins, coefficients + margins]).T
    columns = {
        "weight": coefficients,
        "standard_error": standard_errors,
        "odds_ratio": [Estimate(value, low, high) for value, low, high in ratio_estimates.tolist()],
        "note": notes,
    }
    return pd.DataFrame(columns, index=pd.Index([INTERCEPT_LABEL, *inputs.columns], name="input"))


def _validate_estimator(estimator: BaseEstimator) -> None:
    """Raise ``InputError`` unless ``estimator`` is a fitted binary ``LogisticRegression``.

    It must also have an intercept and no L1 penalty.
    """
    if not isinstance(estimator, LogisticRegression) or not hasattr(estimator, "coef_"):
        raise InputError(
            f"model must be a fitted LogisticRegression, got {type(estimator).__name__}."
        )
    if len(estimator.coef_) > 1:
        raise InputError(f"model has {len(estimator.coef_)} classes, expected 2.")
    l1_ratio = _get_hyperparameter(estimator, "l1_ratio", default=0.0)
    if _get_penalty_strength(estimator) and l1_ratio > 0:
        raise InputError(f"model has l1_ratio={l1_ratio:g}, expected 0 (no L1 penalty).")
    if not estimator.fit_intercept:
        raise InputError("model has fit_intercept=False, expected True.")


def _get_hyperparameter(estimator: LogisticRegression, name: str, default: float) -> float:
    """Return hyperparameter ``name`` of ``estimator``, using its cross-validated value if any.

    scikit-learn marks an unset hyperparameter with a string, for which ``default`` is returned.
    """
    constructor_value = getattr(estimator, name, "unset")
    value = getattr(estimator, f"{name}_", constructor_value)
    if isinstance(value, str):
        return default
    return float(np.ravel(value)[0] or 0)


def _get_penalty_strength(estimator: LogisticRegression) -> float:
    """Return the regularisation strength of ``estimator``: ``alpha`` or ``1 / C``."""
    inverse_strength = _get_hyperparameter(estimator, "C", default=np.nan)
    if hasattr(estimator, "alpha_") or np.isnan(inverse_strength):
        return _get_hyperparameter(estimator, "alpha", default=1.0)
    return 1 / inverse_strength


def _compute_l2_penalties(estimator: LogisticRegression) -> np.ndarray:
    """Return the diagonal of the Hessian of the L2 penalty of ``estimator``.

    The first entry is for the intercept, and the others are for the coefficients.
    """
    intercept_factor = 0.0
    if estimator.solver == "liblinear":  # The only solver that penalises the intercept.
        intercept_scaling = _get_hyperparameter(estimator, "intercept_scaling", default=1.0)
        intercept_factor = 1 / intercept_scaling**2
    factors = np.r_[intercept_factor, np.ones(estimator.coef_.size)]
    return _get_penalty_strength(estimator) * factors


def _build_training_design(
    estimator: LogisticRegression,
    y: ArrayLike | Loans,
    is_default: np.ndarray,
    sample_weight: ArrayLike | None,
) -> SampleDesign:
    """Return the borrowers of ``y``, and the row weights in the training loss of ``estimator``.

    The weights include the class weights, and have the scale that was used in fitting.
    """
    design = SampleDesign.from_rows(y, sample_weight=sample_weight)
    # `fit` rescales the weights of `Loans` to the effective sample size, which needs cluster IDs.
    cluster_ids = None
    if isinstance(y, Loans) and sample_weight is None and not design.is_iid():
        cluster_ids = np.arange(len(y)) if design.borrowers is None else design.borrowers
    target = WeightedTarget(is_default.astype(int), design.weights, cluster_ids)
    return SampleDesign(compute_row_weights(estimator.class_weight, target), design.borrowers)


def _transform_inputs(
    model: BaseEstimator, estimator: LogisticRegression, X: pd.DataFrame
) -> pd.DataFrame:
    """Apply the preprocessing steps of ``model`` to ``X``, and return the estimator's inputs."""
    inputs = X
    if isinstance(model, Pipeline) and len(model) > 1:
        inputs = model[:-1].transform(X)
    if isinstance(inputs, pd.DataFrame):
        return inputs[list(getattr(estimator, "feature_names_in_", inputs.columns))]
    input_names = None if inputs is X else model[:-1].get_feature_names_out()
    if sparse.issparse(inputs):
        inputs = inputs.toarray()
    return pd.DataFrame(inputs, columns=input_names)


def _compute_sandwich_terms(
    coefficients: np.ndarray, inputs: pd.DataFrame, is_default: np.ndarray, design: SampleDesign
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the Hessian of the log loss at ``coefficients``, and the score covariance.

    The score covariance is the sum of the outer products of each borrower's gradient.

    For i.i.d. rows the Hessian estimates the second matrix, which is then returned as ``None``.
    """
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM
    from statsmodels.stats.sandwich_covariance import S_crosssection, S_white_simple

    hessian = np.zeros((len(coefficients), len(coefficients)))
    gradient_chunks = []
    is_iid = design.is_iid()
    # Chunking limits peak memory: statsmodels makes several copies of the design matrix.
    for start in range(0, len(inputs), CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        design_matrix = np.insert(inputs.iloc[rows].to_numpy(float), 0, 1, axis=1)
        glm = GLM(
            endog=is_default[rows].astype(float),
            exog=design_matrix,
            family=Binomial(),
            var_weights=design.weights[rows],
            hasconst=True,
        )
        hessian -= glm.hessian(coefficients, scale=1.0, observed=False)
        if not is_iid:
            gradient_chunks.append(glm.score_obs(coefficients, scale=1.0))
    if is_iid:
        return hessian, None
    gradients = np.concatenate(gradient_chunks)
    if design.borrowers is None:
        return hessian, S_white_simple(gradients)
    borrower_codes, _ = pd.factorize(design.borrowers)
    return hessian, S_crosssection(gradients, borrower_codes)


def _compute_standard_errors(
    hessian: np.ndarray, score_covariance: np.ndarray | None, penalty_hessian: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each coefficient's standard error, and a Boolean mask of the collinear inputs.

    The covariance is the inverse of ``hessian + penalty_hessian`` if ``score_covariance`` is
    ``None``, and the sandwich estimate otherwise.
    """
    # Scaling the Hessian to a unit diagonal prevents inputs of very different magnitudes, such as
    # a loan amount and a binary flag, from being detected as collinear.
    input_scales = np.sqrt(np.diag(hessian))
    input_scales = np.where(input_scales > 0, input_scales, 1)
    scale_matrix = np.outer(input_scales, input_scales)
    scaled_hessian = (hessian + penalty_hessian) / scale_matrix
    inverse_hessian = np.linalg.pinv(scaled_hessian, rcond=1e-12, hermitian=True) / scale_matrix
    if score_covariance is None:
        covariance = inverse_hessian
    else:
        covariance = inverse_hessian @ (score_covariance + penalty_hessian) @ inverse_hessian

    eigenvalues, eigenvectors = np.linalg.eigh(hessian / scale_matrix)
    null_space = eigenvectors[:, eigenvalues < 1e-10]
    is_collinear = (null_space**2).sum(axis=1) > 1e-6
    return np.sqrt(np.diag(covariance).clip(0)), is_collinear


def _has_separation(values: np.ndarray, is_default: np.ndarray, has_weight: np.ndarray) -> bool:
    """Return whether ``values`` separate the classes completely or quasi-completely."""
    if not np.ptp(values[has_weight]) > 0:
        return False
    default_values = values[is_default & has_weight]
    good_values = values[~is_default & has_weight]
    return default_values.max() <= good_values.min() or good_values.max() <= default_values.min()
