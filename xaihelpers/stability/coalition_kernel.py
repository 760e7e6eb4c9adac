"""Numba kernels that evaluate a block of coalitions in one traversal of each tree.

A set of coalitions is a bitset of ``WORD_COUNT`` 64-bit words, with one bit for each coalition.
"""

import numba
import numpy as np

from xaihelpers.compilation import compile_kernel

WORD_COUNT = 8
COALITIONS_PER_BLOCK = 64 * WORD_COUNT


@compile_kernel
def compute_float32_sigmoid(margins: np.ndarray) -> np.ndarray:
    """Compute the sigmoid as XGBoost does: in float32 with libm's exp, which NumPy does not use."""
    one = np.float32(1)
    return (one / (one + np.exp(-margins))).astype(np.float64)


@numba.njit(inline="always")
def _add_to_coalitions(
    sums: np.ndarray, row: int, bitsets: np.ndarray, bitset_index: int, value: float
) -> None:
    """Add ``value`` to ``sums[row]`` for each coalition in ``bitsets[bitset_index]``."""
    for word_index in range(WORD_COUNT):
        word = bitsets[bitset_index, word_index]
        if word:
            word_sums = sums[row, 64 * word_index : 64 * word_index + 64]
            for bit in range(64):
                if word & (np.uint64(1) << np.uint64(bit)):
                    word_sums[bit] += value


@compile_kernel
def add_leaf_values(
    sums: np.ndarray,
    x: np.ndarray,
    background: np.ndarray,
    column_bitsets: np.ndarray,
    all_coalitions: np.ndarray,
    roots: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    leaf_values: np.ndarray,
) -> None:
    """Add to ``sums`` the leaf value that each coalition reaches in each tree.

    :param sums: The accumulator, with shape (background rows, ``COALITIONS_PER_BLOCK``).
    :param column_bitsets: For each column, the coalitions that take its value from ``x``.
    :param all_coalitions: The bitset of the coalitions to evaluate.
    :param columns: The column that each node splits on, or -1 for a leaf.
    :param children: The left and right child of each node, with shape (nodes, 2).
    """
    # A path forks at most once for each column, which bounds the stack depth.
    node_stack = np.empty(len(x) + 2, dtype=np.uint32)
    bitset_stack = np.empty((len(x) + 2, WORD_COUNT), dtype=np.uint64)
    # Most forest leaves are 0 or 1. Zeros are skipped, and ones are added once for each tree.
    reaches_one = np.empty((1, WORD_COUNT), dtype=np.uint64)
    for root in roots:
        for row in range(len(background)):
            top = 0
            node = np.uint32(root)
            for word in range(WORD_COUNT):
                bitset_stack[0, word] = all_coalitions[word]
                reaches_one[0, word] = 0
            while True:
                column = columns[node]
                if column >= 0:
                    x_child = children[node, np.uint8(x[column] > thresholds[node])]
                    node = children[node, np.uint8(background[row, column] > thresholds[node])]
                    if node == x_child:
                        continue
                    any_from_x = np.uint64(0)
                    any_from_background = np.uint64(0)
                    for word in range(WORD_COUNT):
                        from_x = column_bitsets[column, word]
                        any_from_x |= bitset_stack[top, word] & from_x
                        any_from_background |= bitset_stack[top, word] & ~from_x
                    if any_from_x and any_from_background:
                        for word in range(WORD_COUNT):
                            from_x = column_bitsets[column, word]
                            bitset_stack[top + 1, word] = bitset_stack[top, word] & from_x
                            bitset_stack[top, word] &= ~from_x
                        node_stack[top] = node
                        top += 1
                    if any_from_x:
                        node = x_child
                    continue
                if leaf_values[node] == 1:
                    for word in range(WORD_COUNT):
                        reaches_one[0, word] |= bitset_stack[top, word]
                elif leaf_values[node] != 0:
                    _add_to_coalitions(sums, row, bitset_stack, top, leaf_values[node])
                if top == 0:
                    break
                top -= 1
                node = node_stack[top]
            _add_to_coalitions(sums, row, reaches_one, 0, leaf_values.dtype.type(1))
