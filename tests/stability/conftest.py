import numpy as np
import pytest
from scipy.special import expit


@pytest.fixture(scope="session")
def make_data():
    """A factory for synthetic binary classification data."""

    def generate_dataset(feature_count, rows=150, seed=0):
        """Return `X` and `y`, where `y` depends on columns 0 and 1.

        Column 1 has ties, column 2 has three levels, column 3 is constant, and all other columns
        are continuous.
        """
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(rows, feature_count))
        X[:, 1] = (4 * X[:, 1]).round()
        X[:, 2] = rng.integers(1, 4, rows)
        X[:, 3] = 5
        y = (rng.random(rows) < expit(2 * X[:, 0] - X[:, 1] / 4)).astype(int)
        return X, y

    return generate_dataset
