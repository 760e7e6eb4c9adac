"""Building and training dense networks in Keras. This module imports TensorFlow."""

import math
import threading
from functools import lru_cache
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

# The steps run in this many calls into the backend, which amortises Keras's per-call overhead.
# With far fewer calls for each model, TensorFlow would warn of retracing.
EXECUTION_COUNT = 10
MAX_COMPILED_NETWORKS = 16
# Smaller weights are set to zero, because their float32 products are slow subnormal numbers.
MIN_ABS_WEIGHT = 1e-9


class TrainingConfig(NamedTuple):
    """The hyperparameters and shapes that are constants of the compiled training graph."""

    input_count: int
    unit_count: int
    monotone: bool
    step_count: int
    batch_size: int
    learning_rate: float


def build_network(
    input_count: int,
    unit_count: int,
    regularizer: keras.Regularizer | None = None,
    constraint: keras.constraints.Constraint | None = None,
) -> keras.Sequential:
    """Build a zero-initialized network with ``input_count`` inputs and a sigmoid output.

    It has one tanh hidden layer of ``unit_count`` units. ``regularizer`` and ``constraint`` apply
    to both kernels.
    """
    kernel_options = {
        "kernel_initializer": "zeros",
        "kernel_regularizer": regularizer,
        "kernel_constraint": constraint,
    }
    return keras.Sequential(
        [
            keras.Input(shape=(input_count,)),
            keras.layers.Dense(unit_count, activation="tanh", **kernel_options),
            keras.layers.Dense(1, activation="sigmoid", **kernel_options),
        ]
    )


def train_network(
    initial_weights: list[np.ndarray],
    inputs: np.ndarray,
    target: np.ndarray,
    sample_weight: np.ndarray,
    batch_indices: np.ndarray,
    learning_rate: float,
    l2_penalty: float,
    monotone: bool,
) -> list[np.ndarray]:
    """Train a network with Adam on the weighted cross-entropy, and return its weights.

    :param initial_weights: The hidden kernel, hidden bias, output kernel and output bias.
    :param batch_indices: One row of indices into ``inputs`` for each training step.
    :param learning_rate: The initial learning rate, which decays to zero along a cosine.
    :param l2_penalty: The coefficient of the squared kernel weights in the training loss.
    :param monotone: Constrain the kernels to be non-negative.
    """
    input_count, unit_count = initial_weights[0].shape
    step_count, batch_size = batch_indices.shape
    config = TrainingConfig(
        input_count, unit_count, monotone, step_count, batch_size, learning_rate
    )
    network, regularizer = _compile_network(config, threading.get_ident())
    network.set_weights(initial_weights)
    regularizer.coefficient.assign(l2_penalty)
    for variable in network.optimizer.variables:
        variable.assign(np.zeros(variable.shape, variable.dtype))

    tensors = [tf.constant(array, dtype=tf.float32) for array in (inputs, target, sample_weight)]

    @tf.autograph.experimental.do_not_convert
    def gather_batch(indices: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return tuple(tf.gather(tensor, indices) for tensor in tensors)

    batches = tf.data.Dataset.from_tensor_slices(batch_indices).map(gather_batch)
    network.fit(batches, shuffle=False, verbose=0)

    weights = [array.astype(float) for array in network.get_weights()]
    for array in weights:
        array[np.abs(array) < MIN_ABS_WEIGHT] = 0
    return weights


class _AdjustableL2(keras.Regularizer):
    """An L2 penalty whose coefficient can change without recompiling the network."""

    def __init__(self) -> None:
        self.coefficient = keras.Variable(0.0, dtype="float32", trainable=False)

    def __call__(self, kernel: tf.Tensor) -> tf.Tensor:
        return self.coefficient * keras.ops.sum(keras.ops.square(kernel))


@lru_cache(maxsize=MAX_COMPILED_NETWORKS)
def _compile_network(
    config: TrainingConfig, thread_id: int
) -> tuple[keras.Sequential, _AdjustableL2]:
    """Return a compiled network for ``config`` and its regularizer, cached by ``thread_id``.

    Tracing the training graph takes longer than training, so cross-validation folds reuse it.
    """
    regularizer = _AdjustableL2()
    constraint = keras.constraints.NonNeg() if config.monotone else None
    network = build_network(config.input_count, config.unit_count, regularizer, constraint)
    schedule = keras.optimizers.schedules.CosineDecay(config.learning_rate, config.step_count)
    network.compile(
        optimizer=keras.optimizers.Adam(schedule),
        loss="binary_crossentropy",
        steps_per_execution=math.ceil(config.step_count / EXECUTION_COUNT),
    )
    return network, regularizer
