"""Puts a report's data into a file. The HTML form is drawn by the status page's own scripts.

Plain text stands in where scripts may not run.
"""

import base64
import contextlib
import errno
import hashlib
import html
import json
import math
import os
import re
import stat
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from gpuvitals.folders import write_atomically
from gpuvitals.settings import SetupError

SUFFIXES = (".html", ".htm", ".json")
_STATIC = Path(__file__).parents[1] / "web" / "static"
_START = "report_parts.js"
_IMPORT = re.compile(r'\b(from|import) "\./([\w.-]+\.js)"')
_EMBEDDED = re.compile(r'<script type="application/json" id="data">([^<]*)</script>')
_SURROGATE = re.compile("[\ud800-\udfff]")
_MOST_BYTES = 64 << 20


def check_destination(path: Path) -> None:
    """Raises `SetupError` before any work is done for a report that could not be written."""
    if path.suffix.lower() not in SUFFIXES:
        raise SetupError(f"the report's name must end in .html or .json, unlike {str(path)!r}")
    with _writing(path) as target:
        if not target.parent.is_dir():
            raise OSError(errno.ENOENT, f"there is no folder {target.parent}")
        if target.is_dir():
            raise OSError(errno.EISDIR, "it is a folder")
        if target.exists() and not target.is_file():
            raise OSError(errno.EINVAL, "it is not an ordinary file")
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, "it is read-only")
        # Only a real write shows up a full disk, a quota or a name that is too long.
        with tempfile.NamedTemporaryFile(dir=target.parent, prefix=f".{target.name}.") as trial:
            os.write(trial.fileno(), b".")


def write(path: Path, data: Mapping[str, object], *, script: str, title: str, text: str) -> None:
    """`script` is a file in web/static whose `draw(data)` returns the page's sections.

    `text` is what a reader sees where scripts may not run, as in many tickets' previews.
    If the write fails, an earlier file stays as it was.
    """
    portable = _portable(data)
    if path.suffix.lower() == ".json":
        content = json.dumps(portable, indent=2) + "\n"
    else:
        content = _page(portable, script, title, text)
    with _writing(path) as target:
        write_atomically(target, content.encode(errors="replace"), _mode(target))


def read(path: Path) -> object:
    """The data of a report in either form. Raises `OSError` or `ValueError`."""
    with path.open("rb") as file:
        content = file.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise ValueError(f"it is larger than {_MOST_BYTES >> 20} MiB")
    # PowerShell's `>` writes UTF-16.
    text = content.decode(json.detect_encoding(content)).strip()
    if not text:
        raise ValueError("it is empty")
    if text.startswith("<"):
        if not (embedded := _EMBEDDED.search(text)):
            raise ValueError("it is a page without a report's data, or has been cut short")
        text = embedded[1]
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise ValueError(f"it is not JSON, or has been cut short ({where})") from None


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[Path]:
    """Gives the file to replace, which for a link is the one that it points to."""
    try:
        yield Path(os.path.realpath(path))
    except OSError as error:
        raise SetupError(f"cannot write the report {path}: {error.strerror}") from error


def _mode(path: Path) -> int:
    """The permissions that the file would have if it were written in place."""
    try:
        return stat.S_IMODE(path.stat().st_mode)
    except FileNotFoundError:
        os.umask(umask := os.umask(0o077))
        return 0o666 & ~umask


def _portable(value: object) -> object:
    """Without NaN, infinities and lone surrogates, which other readers of JSON refuse."""
    if isinstance(value, Mapping):
        return {_portable(key): _portable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_portable(each) for each in value]
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _page(data: object, script: str, title: str, text: str) -> str:
    style = "".join(path.read_text("utf-8") for path in sorted(_STATIC.glob("*.css")))
    import_map = json.dumps({"imports": _modules(script)})
    start = f'import {{ draw }} from "{script}"; import {{ show }} from "{_START}"; show(draw);'
    policy = (
        f"default-src 'none'; base-uri 'none'; img-src data:; style-src {_hash(style)}; "
        f"script-src data: {_hash(import_map)} {_hash(start)}"
    )
    # With every < escaped, nothing in a user's text can end the element that holds the data.
    embedded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    icon = _data_url("image/svg+xml", (_STATIC / "icon.svg").read_text("utf-8"))
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{html.escape(title)}</title>
<link rel="icon" href="{icon}">
<style>{style}</style>
</head>
<body class="report">
<header class="top"><img src="{icon}" alt="" width="28" height="28"><b>gpuvitals</b>
<span class="quiet">{html.escape(title)}</span></header>
<main id="page"><pre class="plain">{html.escape(text)}</pre></main>
<script type="application/json" id="data">{embedded}</script>
<script type="importmap">{import_map}</script>
<script type="module">{start}</script>
</body>
</html>
"""


def _modules(first: str) -> dict[str, str]:
    """That script and all that it imports. A data URL has no folder, so the names become bare."""
    modules: dict[str, str] = {}
    wanted = [first, _START]
    while wanted:
        if (name := wanted.pop()) not in modules:
            source = (_STATIC / name).read_text("utf-8")
            wanted += [imported for _, imported in _IMPORT.findall(source)]
            modules[name] = _data_url("text/javascript", _IMPORT.sub(r'\1 "\2"', source))
    return modules


def _data_url(kind: str, text: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(text.encode()).decode()}"


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
