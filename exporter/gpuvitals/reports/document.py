"""Puts a report's data into a file. The HTML form is drawn by the status page's own scripts."""

import base64
import hashlib
import html
import json
import re
from collections.abc import Mapping
from pathlib import Path

from gpuvitals.settings import SetupError

SUFFIXES = (".html", ".htm", ".json")
_STATIC = Path(__file__).parents[1] / "web" / "static"
_IMPORT = re.compile(r'from "\./([\w.-]+\.js)"')


def check_destination(path: Path) -> None:
    """Raises `SetupError` before any work is done for a report that could not be written."""
    if path.suffix.lower() not in SUFFIXES:
        raise SetupError(f"the report's name must end in .html or .json, unlike {str(path)!r}")
    if path.is_dir():
        raise SetupError(f"cannot write the report {path}: it is a folder")
    if not path.parent.is_dir():
        raise SetupError(f"cannot write the report {path}: there is no folder {path.parent}")


def write(path: Path, data: Mapping[str, object], *, script: str, title: str, text: str) -> None:
    """`script` is a file in web/static whose `draw(data)` returns the page's sections.

    `text` is what a reader sees where scripts may not run, as in many tickets' previews.
    """
    if path.suffix.lower() == ".json":
        content = json.dumps(data, indent=2, allow_nan=False) + "\n"
    else:
        content = _page(data, script, title, text)
    try:
        path.write_text(content, encoding="utf-8", errors="replace")
    except OSError as error:
        raise SetupError(f"cannot write the report {path}: {error.strerror}") from error


def _page(data: Mapping[str, object], script: str, title: str, text: str) -> str:
    style = "".join(path.read_text("utf-8") for path in sorted(_STATIC.glob("*.css")))
    import_map = json.dumps({"imports": _modules(script)})
    start = (
        f'import {{ draw }} from "{script}";\n'
        'const data = JSON.parse(document.getElementById("data").textContent);\n'
        'document.getElementById("page").replaceChildren(...draw(data));'
    )
    policy = (
        f"default-src 'none'; base-uri 'none'; img-src data:; style-src {_hash(style)}; "
        f"script-src data: {_hash(import_map)} {_hash(start)}"
    )
    # With every < escaped, nothing in a user's text can end the element that holds the data.
    embedded = json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")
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
    wanted = [first]
    while wanted:
        if (name := wanted.pop()) not in modules:
            source = (_STATIC / name).read_text("utf-8")
            wanted += _IMPORT.findall(source)
            modules[name] = _data_url("text/javascript", _IMPORT.sub(r'from "\1"', source))
    return modules


def _data_url(kind: str, text: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(text.encode()).decode()}"


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
