"""Approximation of tanh by a short sine series, within a maximum error on a bounded interval."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

# A series approximates tanh on [-radius, radius]. Above this radius, the closed-form series has
# as few terms as a least-squares fit.
MAX_FITTED_RADIUS = 7.0
TABLE_RADII = 2.0 ** np.arange(-3, 7.01, 0.125)


class SineSeries(NamedTuple):
    """The approximation tanh(z) ≈ slope · z + Σ coefficients[k] · sin((2k + 1) · frequency · z)."""

    slope: float
    frequency: float
    coefficients: np.ndarray

    def __call__(self, z: np.ndarray) -> np.ndarray:
        harmonics = _compute_odd_harmonics(z, self.frequency, len(self.coefficients))
        return self.slope * z + harmonics @ self.coefficients


class SeriesTable(NamedTuple):
    """One :class:`SineSeries` for each of the increasing ``radii``, as arrays for numba.

    The coefficients of series ``i`` are ``coefficients[offsets[i] : offsets[i + 1]]``.
    """

    radii: np.ndarray
    slopes: np.ndarray
    frequencies: np.ndarray
    offsets: np.ndarray
    coefficients: np.ndarray


@register_jitable
def compute_square_wave_series(radius: float, max_error: float) -> SineSeries:
    """Return a closed-form series within ``max_error`` of tanh on [-radius, radius].

    It is the Fourier series of a square wave with tanh-shaped edges. Half of ``max_error`` is
    allocated to the next edge, which lies beyond ``radius``, and half to truncation.
    """
    frequency = np.pi / (radius + np.log(4 / max_error) / 2)
    term_count = int(np.log(8 / (np.pi * max_error)) / (np.pi * frequency)) + 1
    coefficients = np.empty(term_count)
    for term in range(term_count):
        coefficients[term] = 2 * frequency / np.sinh(np.pi * frequency * (term + 0.5))
    return SineSeries(0.0, frequency, coefficients)


def fit_tanh_series(radius: float, max_error: float, min_terms: int = 0) -> SineSeries:
    """Return a short series within ``max_error`` of tanh on [-radius, radius].

    :param min_terms: The number of sine terms at which the least-squares search starts.
    """
    closed_form = compute_square_wave_series(radius, max_error)
    if radius > MAX_FITTED_RADIUS:
        return closed_form
    frequencies = np.pi / (radius + np.arange(1, 6.1, 0.5))
    for term_count in range(min_terms, len(closed_form.coefficients)):
        # At least six points for each oscillation of the error locate its peaks to within 4%.
        z = radius * np.sin(np.linspace(0, np.pi / 2, 12 * term_count + 12))
        harmonics = _compute_odd_harmonics(z, frequencies[:, None], term_count)
        basis = np.insert(harmonics, 0, z, axis=2)
        # A small ridge penalty keeps the coefficients small enough for float32.
        gram = basis.transpose(0, 2, 1) @ basis + 1e-13 * np.eye(term_count + 1)
        solutions = np.linalg.solve(gram, (np.tanh(z) @ basis)[..., None])
        fitted_values = (basis @ solutions)[..., 0]
        errors = np.abs(fitted_values - np.tanh(z)).max(axis=1)
        best_index = errors.argmin()
        if errors[best_index] < 0.9 * max_error:
            solution = solutions[best_index, :, 0]
            return SineSeries(solution[0], frequencies[best_index], solution[1:])
    return closed_form


@lru_cache(maxsize=32)
def build_series_table(max_error: float) -> SeriesTable:
    """Fit a series for each radius at which float32 rounding error is below ``max_error``."""
    rounding_errors = (TABLE_RADII + 4) * np.finfo(np.float32).eps
    radii = TABLE_RADII[rounding_errors < max_error]
    all_series = []
    min_terms = 0
    for radius in radii:
        series = fit_tanh_series(radius, max_error, min_terms)
        all_series.append(series)
        min_terms = len(series.coefficients)
    coefficients = [series.coefficients for series in all_series]
    return SeriesTable(
        radii=radii,
        slopes=np.array([series.slope for series in all_series]),
        frequencies=np.array([series.frequency for series in all_series]),
        offsets=np.cumsum([0, *map(len, coefficients)]),
        coefficients=np.concatenate([np.empty(0), *coefficients]),
    )


def _compute_odd_harmonics(
    z: np.ndarray, frequency: float | np.ndarray, term_count: int
) -> np.ndarray:
    """Return sin((2k + 1) · frequency · z) for each k below ``term_count``, on a new last axis."""
    return np.sin((frequency * z)[..., None] * np.arange(1, 2 * term_count, 2))
