"""Resumable execution of the protocol. A work unit is one experiment on one data set.

The stored format is one file for each unit, ``DATASET-EXPERIMENT.npz``. It has an array named
``MODEL.EXPLAINER`` for each set of attributions, and a JSON string named ``settings``.
"""

import hashlib
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import xgboost
from filelock import FileLock, Timeout
from tqdm import tqdm

from xaihelpers.atomic_io import write_atomically
from xaihelpers.errors import InputError
from xaihelpers.stability.explainers import Attributions
from xaihelpers.stability.protocol import EXPERIMENTS, ExperimentProtocol, run_experiment

Dataset = tuple[np.ndarray, np.ndarray]
UnitKey = tuple[str, str]  # (data set name, experiment name)
Settings = dict[str, int | str]

# Increment this when a change to the package changes the attributions.
METHOD_REVISION = 1
LIBRARIES = ("lime", "numba", "numpy", "scikit-learn", "scipy")
SETTINGS_ARRAY_NAME = "settings"
DATA_DIGEST_KEY = "data"
METHOD_REVISION_KEY = "method"


class UnitResult(NamedTuple):
    """The attributions of one unit, and the settings with which they were computed."""

    settings: Settings
    attributions: Attributions


def get_current_settings(protocol: ExperimentProtocol) -> Settings:
    """Return the parameters of ``protocol``, ``METHOD_REVISION`` and the library versions."""
    library_versions = {name: version(name) for name in LIBRARIES}
    library_versions["xgboost"] = xgboost.__version__
    return {**protocol.to_settings(), METHOD_REVISION_KEY: METHOD_REVISION, **library_versions}


def read_stored_settings(output_directory: Path, dataset: str) -> Settings | None:
    """Return the stored settings of ``dataset``'s units, or ``None`` if any unit is missing."""
    paths = [_get_unit_path(output_directory, (dataset, experiment)) for experiment in EXPERIMENTS]
    if not all(path.exists() for path in paths):
        return None
    settings = _read_unit(paths[0]).settings
    return {key: value for key, value in settings.items() if key != DATA_DIGEST_KEY}


def run_units(
    datasets: Mapping[str, Dataset | None],
    protocol: ExperimentProtocol,
    output_directory: Path,
    jobs: int = -1,
    scheduler: str | None = None,
) -> dict[UnitKey, Attributions]:
    """Compute the units missing from ``output_directory``, and return all units of ``datasets``.

    Each unit is written atomically. Stored units are returned regardless of the release and
    library versions that computed them.

    :param datasets: ``(X, y)`` by name. The value may be ``None`` if all its units are stored.
    :param jobs: The number of local processes.
    :param scheduler: The address of a Dask scheduler to use instead. Its workers need this
        package, but neither the data files nor ``output_directory``.
    :raises InputError: Before any computation, if a stored unit has a different protocol or
        different data, or if new units would be added to units with different settings.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    unit_paths = {}
    data_settings: dict[Path, Settings] = {}
    for name, dataset in datasets.items():
        for experiment in EXPERIMENTS:
            path = _get_unit_path(output_directory, (name, experiment))
            unit_paths[name, experiment] = path
            if dataset is not None:
                data_settings[path] = {DATA_DIGEST_KEY: _hash_dataset(dataset)}

    try:
        lock = FileLock(output_directory / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Cannot acquire the lock file {output_directory / '.lock'}: another process is "
            "writing to the same output directory."
        ) from None
    with lock:
        pending_units = {
            (name, experiment): datasets[name]
            for (name, experiment), path in unit_paths.items()
            if not path.exists()
        }
        expected_settings: Settings = {**protocol.to_settings()}
        if pending_units:
            expected_settings = get_current_settings(protocol)
        _validate_stored_units(output_directory, expected_settings, data_settings)

        stored_count = len(unit_paths) - len(pending_units)
        with tqdm(total=len(unit_paths), initial=stored_count, unit="unit") as progress:
            if scheduler and pending_units:
                results = _compute_units_on_cluster(pending_units, protocol, scheduler)
            else:
                results = _compute_units_locally(pending_units, protocol, jobs)
            for unit_key, result in results:
                mismatches = _format_mismatches(result.settings, expected_settings)
                if mismatches:
                    raise InputError(
                        f"The worker that computed unit {unit_key} has different library versions "
                        f"from this process ({mismatches})."
                    )
                path = unit_paths[unit_key]
                _write_unit(path, expected_settings | data_settings[path], result.attributions)
                progress.update()
        return {key: _read_unit(path).attributions for key, path in unit_paths.items()}


def _validate_stored_units(
    output_directory: Path, expected_settings: Settings, data_settings: Mapping[Path, Settings]
) -> None:
    """Require every stored unit to match ``expected_settings`` and its ``data_settings``."""
    for path in sorted(output_directory.glob("*.npz")):
        unit_settings = expected_settings | data_settings.get(path, {})
        mismatches = _format_mismatches(_read_unit(path).settings, unit_settings)
        if mismatches:
            raise InputError(
                f"{path} was computed with different settings ({mismatches}). "
                "Use a different output directory."
            )


def _get_unit_path(output_directory: Path, unit_key: UnitKey) -> Path:
    dataset_name, experiment = unit_key
    return output_directory / f"{dataset_name}-{experiment}.npz"


def _compute_unit(
    unit_key: UnitKey, dataset: Dataset, protocol: ExperimentProtocol
) -> tuple[UnitKey, UnitResult]:
    """Run the experiment of ``unit_key`` on ``dataset``, and record this process's settings."""
    _, experiment = unit_key
    X, y = dataset
    attributions = run_experiment(X, y, experiment, protocol)
    return unit_key, UnitResult(get_current_settings(protocol), attributions)


def _compute_units_locally(
    units: Mapping[UnitKey, Dataset | None], protocol: ExperimentProtocol, jobs: int
) -> Iterator[tuple[UnitKey, UnitResult]]:
    """Compute ``units`` in ``jobs`` processes, and yield the results in order of completion."""
    parallel = joblib.Parallel(n_jobs=jobs, return_as="generator_unordered", batch_size=1)
    return parallel(
        joblib.delayed(_compute_unit)(unit_key, dataset, protocol)
        for unit_key, dataset in units.items()
    )


def _compute_units_on_cluster(
    units: Mapping[UnitKey, Dataset | None], protocol: ExperimentProtocol, scheduler: str
) -> Iterator[tuple[UnitKey, UnitResult]]:
    """Compute ``units`` on a Dask cluster, and yield the results in order of completion."""
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise InputError(
            f"`scheduler` is {scheduler!r}, which requires the package 'distributed'. Install it "
            "with: pip install 'xaihelpers[dask]'."
        ) from None
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot connect to a Dask scheduler at {scheduler}: {error}") from None
    with client:
        futures = [
            client.submit(_compute_unit, unit_key, dataset, protocol, pure=False)
            for unit_key, dataset in units.items()
        ]
        for future in as_completed(futures, loop=client.loop):
            yield future.result()


def _hash_dataset(dataset: Dataset) -> str:
    """Return a truncated SHA-256 digest of ``dataset``, serialized as little-endian floats."""
    X, y = dataset
    content = np.c_[X, y].astype("<f8").tobytes()
    return hashlib.sha256(content).hexdigest()[:16]


def _format_mismatches(actual: Settings, expected: Settings) -> str:
    """Format the keys whose values differ in ``actual`` and ``expected``; ``""`` if none does."""
    return "; ".join(
        f"{key} is {actual.get(key)}, expected {expected_value}"
        for key, expected_value in expected.items()
        if actual.get(key) != expected_value
    )


def _write_unit(path: Path, settings: Settings, attributions: Attributions) -> None:
    arrays: dict[str, Any] = {SETTINGS_ARRAY_NAME: json.dumps(settings)}
    for (model_name, explainer_name), values in attributions.items():
        arrays[f"{model_name}.{explainer_name}"] = values
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, **arrays)
        file.flush()
        os.fsync(file.fileno())


def _read_unit(path: Path) -> UnitResult:
    try:
        with path.open("rb") as file, np.load(file) as archive:
            attributions = {}
            for array_name in archive:
                if array_name != SETTINGS_ARRAY_NAME:
                    model_name, explainer_name = array_name.split(".")
                    attributions[model_name, explainer_name] = archive[array_name]
            stored_settings = json.loads(archive[SETTINGS_ARRAY_NAME].item())
    except zipfile.BadZipFile, EOFError, KeyError, ValueError:
        raise InputError(
            f"{path} is not a valid unit file, expected an .npz archive with a JSON entry named "
            f"'{SETTINGS_ARRAY_NAME}'. Delete it and rerun the experiment."
        ) from None
    # A unit that stores no method revision has revision 1.
    return UnitResult({METHOD_REVISION_KEY: 1} | stored_settings, attributions)
