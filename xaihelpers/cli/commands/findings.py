"""``xaihelpers findings``: write the main results of one or more studies as JSON."""

import json
import platform
import shlex
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from xaihelpers.atomic_io import validate_output_file, write_atomically
from xaihelpers.comparison.findings import findings_record
from xaihelpers.comparison.provenance import get_library_versions
from xaihelpers.data.study import load_study

COMMAND_PREFIX = ("xaihelpers", "findings")


def record_findings(sources: Sequence[str], output_path: Path) -> None:
    """Write each study's :func:`findings_record` as JSON, with the command and library versions.

    :param sources: Study files or built-in study names.
    :param output_path: A new file, or an existing findings file, which is replaced atomically.
    """
    resolved_path = output_path.resolve()
    validate_output_file(
        resolved_path,
        parameter_name="--out",
        file_type="findings file",
        has_file_type=_is_findings_file,
    )
    studies = [load_study(source) for source in sources]
    progress_bar = tqdm(studies, unit="study", leave=False)
    document = {
        "command": shlex.join([*COMMAND_PREFIX, *sources, "--out", output_path.as_posix()]),
        "versions": get_library_versions(),
        "platform": f"{platform.system()} {platform.machine()}",
        "portfolios": [findings_record(study) for study in progress_bar],
    }
    with write_atomically(resolved_path) as temporary_path:
        temporary_path.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")


def _is_findings_file(path: Path) -> bool:
    try:
        command = json.loads(path.read_bytes())["command"]
        return command.startswith(" ".join(COMMAND_PREFIX))
    except OSError, ValueError, LookupError, TypeError, AttributeError:
        return False
