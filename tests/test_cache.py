from concurrent.futures import ThreadPoolExecutor
from threading import Event
from unittest.mock import Mock

import numpy as np
import pytest

from xaihelpers import cache
from xaihelpers.cache import (
    get_cache_directory,
    get_cached_result,
    get_distribution_versions,
    use_shared_cache,
)


@pytest.fixture(autouse=True)
def environment_without_cache(monkeypatch):
    monkeypatch.delenv("XAIHELPERS_CACHE", raising=False)


@pytest.fixture
def cache_directory(environment_without_cache, tmp_path, monkeypatch):
    directory = tmp_path / "cache"
    monkeypatch.setenv("XAIHELPERS_CACHE", str(directory))
    return directory


def test_get_cached_result_always_computes_without_active_cache():
    compute = Mock(side_effect=[1, 2])
    assert get_cached_result("key", compute) == 1
    assert get_cached_result("key", compute) == 2


def test_get_cached_result_computes_once_per_key(cache_directory):
    compute = Mock(side_effect=[1, 2])
    assert [get_cached_result(key, compute) for key in ("a", "b", "a", "b")] == [1, 2, 1, 2]
    assert len(list(cache_directory.glob("*.pickle"))) == 2


def test_mutating_result_does_not_change_cache_entry(cache_directory):
    get_cached_result("key", lambda: [1]).append(2)
    assert get_cached_result("key", list) == [1]


def test_exception_in_compute_leaves_no_cache_entry(cache_directory):
    compute = Mock(side_effect=[ValueError("Synthetic failure."), 1])
    with pytest.raises(ValueError, match="Synthetic failure"):
        get_cached_result("key", compute)
    assert get_cached_result("key", compute) == 1


def test_code_version_change_invalidates_cache_entry(cache_directory, monkeypatch):
    get_cached_result("key", lambda: "stale")
    monkeypatch.setattr(cache, "_hash_code_version", lambda: "other-version")
    assert get_cached_result("key", lambda: "recomputed") == "recomputed"


def test_concurrent_call_waits_for_first_result(cache_directory):
    first_started = Event()
    second_started = Event()

    def compute_first():
        first_started.set()
        second_started.wait(timeout=0.3)
        return "first"

    def compute_second():
        second_started.set()
        return "second"

    with ThreadPoolExecutor() as executor:
        first_result = executor.submit(get_cached_result, "key", compute_first)
        assert first_started.wait(timeout=30)
        assert get_cached_result("key", compute_second) == first_result.result() == "first"
    assert not second_started.is_set()


def test_use_shared_cache_reuses_temporary_directory_and_removes_it_on_exit():
    with use_shared_cache() as directory:
        get_cached_result("key", lambda: 1)
        with use_shared_cache() as nested_directory:
            assert nested_directory == directory == get_cache_directory()
        assert get_cached_result("key", lambda: 2) == 1
    assert not directory.exists()
    assert get_cache_directory() is None


def test_use_shared_cache_preserves_directory_from_environment(cache_directory):
    with use_shared_cache() as directory:
        get_cached_result("key", lambda: 1)
    assert directory == cache_directory
    assert get_cached_result("key", lambda: 2) == 1


def test_get_distribution_versions_omits_uninstalled_distributions():
    assert get_distribution_versions("numpy", "not-installed") == {"numpy": np.__version__}
