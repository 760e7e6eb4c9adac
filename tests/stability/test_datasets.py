import pytest

from xaihelpers import InputError
from xaihelpers.stability.datasets import load_dataset


def test_load_dataset_rejects_unknown_name():
    with pytest.raises(InputError, match="'iris'"):
        load_dataset("iris")
