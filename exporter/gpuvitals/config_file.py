"""Reads a YAML configuration file, with errors that name the key at fault."""

import difflib
import errno
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path

import yaml

from gpuvitals.settings import SetupError

_EMPTY = (None, "", "~", "null")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_MOST_LISTED = 16

FilesRead = dict[Path, bytes | None]
"""What each file held when the configuration was loaded; None if it could not be read."""


def read_file(path: Path, files_read: FilesRead) -> bytes:
    if "\0" in str(path):
        raise OSError(errno.EINVAL, "a path cannot hold a null character")
    files_read[path] = None
    content = files_read[path] = path.read_bytes()
    return content


class _TextLoader(yaml.BaseLoader):
    """Keeps every scalar as text, so that a user `no` or `007` stays so, and refuses repeats."""

    def construct_mapping(
        self, node: yaml.MappingNode, deep: bool = False
    ) -> dict[Hashable, object]:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise SetupError(f"line {key.start_mark.line + 1}: {key.value!r} appears twice")
            seen.add(key.value)
        return mapping


def parse_yaml(content: bytes) -> object:
    try:
        # Given bytes, the parser detects UTF-16 and skips a byte-order mark.
        return yaml.load(content, _TextLoader)
    except yaml.MarkedYAMLError as error:
        # Not str(error): that quotes the line, which may hold a key or a hash.
        where = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise SetupError(f"{where}not valid YAML: {problem}") from error
    except yaml.YAMLError as error:
        raise SetupError("it is not text in UTF-8 or UTF-16") from error
    except RecursionError as error:
        raise SetupError("it is nested too deeply") from error


def nearest(word: str, names: Iterable[str]) -> str:
    spellings = {name.lower(): name for name in names}
    return spellings[difflib.get_close_matches(word.lower(), spellings, 1, cutoff=0)[0]]


class Section:
    def __init__(self, name: str, content: object, example: str = "") -> None:
        if content in _EMPTY:
            content = {}
        if not isinstance(content, dict):
            hint = f", such as {example}" if example else ""
            raise SetupError(f"{name or 'the file'} must hold keys with values{hint}")
        self._prefix = f"{name}." if name else ""
        self._content: dict[str, object] = content

    def __iter__(self) -> Iterator[str]:
        return iter(self._content)

    def __bool__(self) -> bool:
        return bool(self._content)

    def error(self, key: str, complaint: str) -> SetupError:
        return SetupError(f"{self._prefix}{key} {complaint}")

    def allow(self, *keys: str, kind: str = "key") -> None:
        for key in self:
            if key not in keys:
                hint = f"the nearest is {nearest(key, keys)}"
                if 1 < len(keys) <= _MOST_LISTED:
                    hint += f", of these: {', '.join(keys)}"
                raise self.error(key, f"is not a known {kind}; {hint}")

    def section(self, key: str, example: str = "") -> "Section":
        return Section(self._prefix + key, self._content.get(key), example)

    def text(self, key: str) -> str:
        value = self._content.get(key)
        if value in _EMPTY:
            return ""
        if not isinstance(value, str):
            raise self.error(key, "must be a single value")
        return value.strip()

    def texts(self, key: str) -> list[str]:
        values = self._content.get(key)
        if values in _EMPTY:
            return []
        if not isinstance(values, list) or not all(isinstance(each, str) for each in values):
            raise self.error(key, "must be a list of values")
        return values

    def flag(self, key: str, *, default: bool) -> bool:
        text = self.text(key).lower()
        if text and text not in _FLAGS:
            raise self.error(key, f"must be true or false, not {self.text(key)!r}")
        return _FLAGS.get(text, default)
