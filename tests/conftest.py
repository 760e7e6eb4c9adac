import os
from pathlib import Path

import pytest
from hypothesis import settings

import xaihelpers  # noqa: F401  (configures Keras and TensorFlow)

os.environ.setdefault("MPLBACKEND", "agg")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


class DataDirectory(os.PathLike):
    """``directory / name`` returns the file's path, or skips the test if the file is missing."""

    def __fspath__(self):
        return os.environ["XAIHELPERS_DATA"]

    def __truediv__(self, name):
        if not Path(self, name).exists():
            pytest.skip(f"XAIHELPERS_DATA does not contain {name}")
        return Path(self, name)


@pytest.fixture(scope="session")
def data_dir():
    """The directory of public data sets, which are not part of the repository."""
    if not os.environ.get("XAIHELPERS_DATA"):
        pytest.skip("XAIHELPERS_DATA does not name a directory of public data sets")
    return DataDirectory()
