"""The runbooks and their index, as HTML."""

import posixpath
import re
from collections.abc import Iterator
from html import escape
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from gpuvitals.catalog.alerts import ALERTS
from gpuvitals.node_name import node_name

if TYPE_CHECKING:
    from markdown_it.token import Token

_PAGE = """\
<!doctype html>
<html lang="en">
<head>
  <meta charset="utf-8">
  <meta name="viewport" content="width=device-width, initial-scale=1">
  <title>{title} · gpuvitals</title>
  <link rel="icon" href="{root}static/icon.svg">
  <link rel="stylesheet" href="{root}static/page.css">
  <link rel="stylesheet" href="{root}static/runbook.css">
</head>
<body class="runbook">
  <nav>
    <a href="{root}">← Status of {node}</a>
    <a href="{root}runbooks/">All runbooks</a>
  </nav>
  <main class="card">{content}</main>
</body>
</html>
"""
_PLACEHOLDER = re.compile(r"\bUUID\b")


def index(root: str, title: str = "Runbooks") -> str:
    """`root` is the relative path from this page to the status page."""
    rows = "".join(
        f'<li><a href="{root}runbooks/{name}">{name}</a> {escape(alert.summary)}</li>'
        for name, alert in sorted(ALERTS.items())
    )
    return _page(title, root, f'<h1>{title}</h1><ul class="index">{rows}</ul>')


def runbook(path: Path, uuid: str | None) -> str:
    from markdown_it import MarkdownIt  # Imported only once somebody opens a runbook.

    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = markdown.parse(path.read_text(encoding="utf-8"))
    for opening, text in pairwise(tokens):
        if opening.type == "heading_open":
            # As Git hosts name them, since the same files are read there.
            opening.attrSet("id", re.sub(r"[^\w-]", "", text.content.lower().replace(" ", "-")))
        if text.children:
            text.children = list(_with_working_links(text.children, uuid))
    filled = uuid and _fill_in(tokens, uuid)
    content = markdown.renderer.render(tokens, markdown.options, {})
    if filled:
        note = f'<p class="filled">The commands are filled in for <code>{uuid}</code>.</p>'
        content = content.replace("</h1>", f"</h1>{note}", 1)
    return _page(path.stem, "../", content)


def _page(title: str, root: str, content: str) -> str:
    return _PAGE.format(title=title, root=root, node=escape(node_name()), content=content)


def _fill_in(tokens: "list[Token]", uuid: str) -> int:
    """Returns how many placeholders there were."""
    filled = 0
    for token in tokens:
        if token.type in ("fence", "code_inline"):
            token.content, found = _PLACEHOLDER.subn(uuid, token.content)
            filled += found
        filled += _fill_in(token.children or [], uuid)
    return filled


def _with_working_links(tokens: "list[Token]", uuid: str | None) -> "Iterator[Token]":
    """A link to a runbook passes the UUID on. The manual is not served, so its page is named."""
    manual_page = None
    for token in tokens:
        if token.type == "link_open":
            link = urlsplit(str(token.attrs["href"]))
            if link.path.startswith("../"):
                manual_page = posixpath.normpath(f"docs/runbooks/{link.path}")
                continue
            if uuid and link.path and not link.netloc:
                token.attrSet("href", link._replace(query=f"uuid={uuid}").geturl())
        elif token.type == "link_close" and manual_page:
            token = token.copy(type="text", content=f" (see {manual_page} in gpuvitals' source)")
            manual_page = None
        yield token
