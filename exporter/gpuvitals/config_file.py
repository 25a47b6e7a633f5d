"""A mapping in the web configuration, with errors that name the key at fault."""

import errno
from collections.abc import Iterator
from pathlib import Path

from gpuvitals.settings import SetupError

_EMPTY = (None, "", "~", "null")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

FilesRead = dict[Path, bytes | None]
"""What each file held when the configuration was loaded; None if it could not be read."""


def read_file(path: Path, files_read: FilesRead) -> bytes:
    if "\0" in str(path):
        raise OSError(errno.EINVAL, "a path cannot hold a null character")
    files_read[path] = None
    content = files_read[path] = path.read_bytes()
    return content


class Section:
    def __init__(self, name: str, content: object) -> None:
        if content in _EMPTY:
            content = {}
        if not isinstance(content, dict):
            raise SetupError(f"{name or 'the file'} must hold keys with values")
        self._prefix = f"{name}." if name else ""
        self._content: dict[str, object] = content

    def __iter__(self) -> Iterator[str]:
        return iter(self._content)

    def __bool__(self) -> bool:
        return bool(self._content)

    def error(self, key: str, complaint: str) -> SetupError:
        return SetupError(f"{self._prefix}{key} {complaint}")

    def allow(self, *keys: str) -> None:
        for key in self:
            if key not in keys:
                raise self.error(key, f"is not a known key; these are: {', '.join(keys)}")

    def section(self, key: str) -> "Section":
        return Section(self._prefix + key, self._content.get(key))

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
            raise self.error(key, "must be true or false")
        return _FLAGS.get(text, default)
