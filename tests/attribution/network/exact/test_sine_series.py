import numpy as np
import pytest

from xaihelpers.attribution.network.exact.sine_series import TABLE_RADII, fit_tanh_series


@pytest.mark.parametrize("max_error", [1e-2, 1e-4, 2e-6])
def test_fit_tanh_series_is_within_max_error_on_the_full_interval(max_error):
    for radius in TABLE_RADII:
        z = np.linspace(0, radius, 3000)
        series = fit_tanh_series(radius, max_error)
        assert np.abs(series(z) - np.tanh(z)).max() <= max_error
