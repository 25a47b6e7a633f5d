"""What `bench --baseline` and `run --baseline` have in common."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpuvitals.settings import SetupError

REGRESSION_EXIT_CODE = 3
JITTER_SECONDS = 0.005
"""The delay that the scheduler can add to any item, however quick the item is."""


@contextlib.contextmanager
def reading(path: Path, expected: str) -> Iterator[None]:
    """Turns whatever is wrong with the file into one line."""
    try:
        yield
    except OSError as error:
        raise SetupError(f"cannot read the baseline {path}: {error.strerror}") from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise SetupError(f"the baseline {path} is not {expected}: {error}") from None


def field(mapping: Any, name: str) -> Any:
    if not isinstance(mapping, dict) or name not in mapping:
        raise ValueError(f"it has no {name}")
    return mapping[name]


def check_format(document: Any, known: int) -> None:
    if field(document, "format") != known:
        raise ValueError(f"its format is {document['format']!r}, and we read {known}")
