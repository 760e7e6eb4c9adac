"""The exception for invalid user input."""

from collections.abc import Iterable
from typing import Self


class InputError(ValueError):
    """An error in the user's input. The command line prints its message without a traceback."""

    @classmethod
    def listing(cls, heading: str, problems: Iterable[str]) -> Self:
        """Create an error whose message is ``heading`` and a bulleted list of ``problems``."""
        return cls("\n  - ".join([f"{heading}:", *problems]))
