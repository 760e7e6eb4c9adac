"""A network with one hidden layer, as a scikit-learn classifier."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from xaihelpers.features.weighted_target import WeightedTarget
from xaihelpers.models.dense_layers import predict_output
from xaihelpers.models.logistic import compute_class_weight_ratio, compute_row_weights

if TYPE_CHECKING:
    import keras


class NetworkClassifier(ClassifierMixin, BaseEstimator):
    """A neural network classifier with one tanh hidden layer and a sigmoid output.

    Training uses Keras. Prediction uses the weights in ``layers_`` and does not import Keras.
    :meth:`to_keras` returns the equivalent Keras model.

    :param hidden_units: The width of the hidden layer. It defaults to half the number of inputs,
        rounded up.
    :param members: The ensemble size. The members' log-odds are averaged, which is equivalent to
        one network whose hidden layer is ``members`` times as wide.
    :param monotone: Constrain the weights to be non-negative, so that the probability of default
        is non-decreasing in every input.
    :param penalty: The L2 penalty: the coefficient of the squared weights, which are added to the
        summed cross-entropy.
    :param steps: The number of Adam steps.
    :param batch: The batch size. Smaller data sets use all rows in every step.
    :param learning_rate: The initial learning rate, which has a cosine decay to zero.
    """

    def __init__(
        self,
        hidden_units: int | None = None,
        members: int = 1,
        monotone: bool = False,
        class_weight: str | None = None,
        penalty: float = 3.0,
        steps: int = 1500,
        random_state: int = 0,
        batch: int = 512,
        learning_rate: float = 0.02,
    ) -> None:
        self.hidden_units = hidden_units
        self.members = members
        self.monotone = monotone
        self.class_weight = class_weight
        self.penalty = penalty
        self.steps = steps
        self.random_state = random_state
        self.batch = batch
        self.learning_rate = learning_rate

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        from xaihelpers.models.keras_training import train_network

        inputs = validate_data(self, X, dtype=np.float32, order="C")
        target = WeightedTarget(y, sample_weight)
        check_consistent_length(inputs, target.defaulted)
        weights = compute_row_weights(self.class_weight, target)
        rng = np.random.default_rng(self.random_state)
        base_log_odds = logit(np.average(target.defaulted, weights=weights))

        member_weights = []
        for _ in range(self.members):
            trained_weights = train_network(
                self._initialize_weights(rng, base_log_odds),
                inputs,
                target=target.defaulted,
                sample_weight=weights / weights.mean(),
                batch_indices=self._sample_batch_indices(rng, len(inputs)),
                learning_rate=self.learning_rate,
                l2_penalty=self.penalty / weights.sum(),  # Keras's loss is a mean
                monotone=self.monotone,
            )
            member_weights.append(trained_weights)

        hidden_kernels, hidden_biases, output_kernels, output_biases = zip(
            *member_weights, strict=True
        )
        self.layers_ = [
            (np.hstack(hidden_kernels), np.hstack(hidden_biases), "tanh"),
            (np.vstack(output_kernels) / self.members, np.mean(output_biases, axis=0), "sigmoid"),
        ]
        self.classes_ = np.array([0, 1])
        self.weight_ratio_ = compute_class_weight_ratio(self.class_weight, target)
        return self

    def _initialize_weights(
        self, rng: np.random.Generator, base_log_odds: float
    ) -> list[np.ndarray]:
        input_count = self.n_features_in_
        unit_count = self.hidden_units or math.ceil(input_count / 2)
        if self.monotone:
            # Distinct biases break the symmetry between units, so `rng` is not needed.
            hidden_kernel = np.full((input_count, unit_count), 0.08 / input_count**0.5)
            hidden_bias = np.linspace(-1.5, 1.5, unit_count)
            output_kernel = np.full((unit_count, 1), 1 / unit_count)
        else:
            hidden_kernel = rng.normal(0, input_count**-0.5, (input_count, unit_count))
            hidden_bias = np.zeros(unit_count)
            output_kernel = rng.normal(0, unit_count**-0.5, (unit_count, 1))
        return [hidden_kernel, hidden_bias, output_kernel, np.array([base_log_odds])]

    def _sample_batch_indices(self, rng: np.random.Generator, row_count: int) -> np.ndarray:
        """Return shuffled indices below ``row_count``, as one mini-batch per training step."""
        if row_count <= self.batch:
            return np.tile(np.arange(row_count), (self.steps, 1))
        index_count = self.steps * self.batch
        epochs = [rng.permutation(row_count) for _ in range(math.ceil(index_count / row_count))]
        return np.concatenate(epochs)[:index_count].reshape(self.steps, self.batch)

    def to_keras(self) -> keras.Sequential:
        """Return the network as a ``keras.Sequential`` that accepts the encoded inputs."""
        from xaihelpers.models.keras_training import build_network

        check_is_fitted(self)
        (hidden_kernel, hidden_bias, _), (output_kernel, output_bias, _) = self.layers_
        network = build_network(*hidden_kernel.shape)
        network.set_weights([hidden_kernel, hidden_bias, output_kernel, output_bias])
        return network

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the log-odds of default for each row of ``X``."""
        check_is_fitted(self)
        inputs = validate_data(self, X, dtype=float, reset=False)
        hidden_layer, (output_kernel, output_bias, _) = self.layers_
        return predict_output([hidden_layer, (output_kernel, output_bias, "linear")], inputs)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        probabilities = expit(self.decision_function(X))
        return np.column_stack([1 - probabilities, probabilities])

    def predict(self, X: ArrayLike) -> np.ndarray:
        return (self.decision_function(X) > 0).astype(int)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.poor_score = self.monotone
        return tags
