import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def figure_cleanup():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def X():
    """Three normal features. The first name is invalid mathtext and contains an HTML tag."""
    values = np.random.default_rng(0).normal(size=(90, 3))
    return pd.DataFrame(values, columns=["$a^$ <b>", "b", "c"])
