"""Serves the runbooks, so that an alert's link works on a network without internet access.

A client whose `Accept` names text/html gets HTML, and any other gets Markdown. In the HTML,
`?uuid=GPU-...` fills that UUID into the commands. A value that is not a GPU's UUID is ignored.
"""

import re

from aiohttp import hdrs, web

from gpuvitals import folders
from gpuvitals.web import runbook_pages
from gpuvitals.web.page_headers import PAGE_HEADERS

# The UUID is put into commands that people paste into a root shell, and anyone can write a link.
_GPU_UUID = re.compile(r"GPU-[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_VARY = {"Vary": "Accept"}


def routes() -> list[web.RouteDef]:
    paths = {path.stem: path for path in sorted(folders.runbooks().glob("*.md"))}

    async def index(request: web.Request) -> web.Response:
        # Links are relative, so that they work behind a proxy's sub-path.
        root = "../" if request.path.endswith("/") else "./"
        if _wants_html(request):
            return _html(runbook_pages.index(root))
        lines = "".join(f"- [{name}]({root}runbooks/{name}.md)\n" for name in paths)
        return web.Response(text=f"# Runbooks\n\n{lines}", headers=_VARY)

    async def runbook(request: web.Request) -> web.StreamResponse:
        path = paths.get(request.match_info["name"].removesuffix(".md"))
        if not _wants_html(request):
            if path is None:
                text = f"No such runbook. There are: {', '.join(paths)}\n"
                raise web.HTTPNotFound(text=text, headers=_VARY)
            headers = _VARY | {"Content-Type": "text/plain; charset=utf-8"}
            return web.FileResponse(path, headers=headers)
        if path is None:
            return _html(runbook_pages.index("../", "No such runbook"), status=404)
        uuid = _GPU_UUID.fullmatch(request.query.get("uuid", ""))
        return _html(runbook_pages.runbook(path, uuid[0] if uuid else None))

    return [
        web.get("/runbooks", index),
        web.get("/runbooks/", index),
        web.get("/runbooks/{name}", runbook),
    ]


def _wants_html(request: web.Request) -> bool:
    """A browser names HTML. curl's `*/*` does not, and `q=0` refuses it."""
    offers = request.headers.get(hdrs.ACCEPT, "").lower().replace(" ", "").split(",")
    return any(re.fullmatch(r"text/html(?!.*;q=0\.?0*$)(;.*)?", offer) for offer in offers)


def _html(text: str, status: int = 200) -> web.Response:
    headers = PAGE_HEADERS | _VARY
    return web.Response(text=text, status=status, content_type="text/html", headers=headers)
