"""Gauss-Legendre rules for the Shapley values of a product game, with their error bounds."""

from functools import lru_cache
from math import ceil, lgamma, log
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre


class QuadratureRules(NamedTuple):
    """Gauss-Legendre rules of increasing order. The last rule is exact.

    Row ``q`` of ``nodes`` holds the ``q`` positive nodes of the rule with ``2q`` nodes, and row
    ``q`` of ``weights`` their doubled weights. If ``m`` is the mean of ``abs(sin θ)`` over the
    features, that rule's absolute errors, summed over the features, are at most
    ``m * prod(bound_ratios[1 : q + 1] * m**4)``.
    """

    nodes: np.ndarray
    weights: np.ndarray
    bound_ratios: np.ndarray


@lru_cache(maxsize=256)
def build_quadrature_rules(feature_count: int) -> QuadratureRules:
    """Return rules of increasing order, of which the last is exact for ``feature_count``."""
    max_node_count = ceil(feature_count / 4)
    nodes = np.zeros((max_node_count + 1, max_node_count))
    weights = np.zeros_like(nodes)
    for node_count in range(1, max_node_count + 1):
        positive_nodes, doubled_weights = _compute_positive_nodes(node_count)
        nodes[node_count, :node_count] = positive_nodes
        weights[node_count, :node_count] = doubled_weights
    log_bounds = [0.0]
    for node_count in range(1, max_node_count):
        log_bounds.append(_compute_log_error_bound(2 * node_count, feature_count))
    bound_ratios = np.exp(np.diff(log_bounds, prepend=0.0))
    return QuadratureRules(nodes, weights, bound_ratios)


def stack_quadrature_rules(feature_counts: np.ndarray) -> QuadratureRules:
    """Stack the rules for each of ``feature_counts`` along a new first axis, padded with zeros."""
    max_node_count = ceil(max(feature_counts.max(), 1) / 4)
    nodes = np.zeros((len(feature_counts), max_node_count + 1, max_node_count))
    weights = np.zeros_like(nodes)
    bound_ratios = np.zeros((len(feature_counts), max_node_count))
    for index in np.flatnonzero(feature_counts):
        rules = build_quadrature_rules(feature_counts[index])
        node_count = len(rules.bound_ratios)
        nodes[index, : node_count + 1, :node_count] = rules.nodes
        weights[index, : node_count + 1, :node_count] = rules.weights
        bound_ratios[index, :node_count] = rules.bound_ratios
    return QuadratureRules(nodes, weights, bound_ratios)


@lru_cache(maxsize=256)
def _compute_positive_nodes(node_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the positive nodes and doubled weights of the rule with ``2 * node_count`` nodes."""
    nodes, weights = roots_legendre(2 * node_count)
    return nodes[node_count:], 2 * weights[node_count:]


def _compute_log_error_bound(n: int, feature_count: int) -> float:
    """Return the log of the Gauss-Legendre remainder bound for a rule with ``n`` nodes.

    The derivative in the remainder term is bounded by Maclaurin's inequality.
    """
    log_constant = (2 * n + 1) * log(2) + 4 * lgamma(n + 1) - log(2 * n + 1) - 3 * lgamma(2 * n + 1)
    return log_constant + lgamma(feature_count + 1) - lgamma(feature_count - 2 * n)
