"""Serves the runbooks, so that an alert's link works on a network without internet access."""

from aiohttp import web

from gpuvitals import folders


def routes() -> list[web.RouteDef]:
    paths = {path.stem: path for path in folders.runbooks().glob("*.md")}

    async def runbook(request: web.Request) -> web.StreamResponse:
        path = paths.get(request.match_info["name"].removesuffix(".md"))
        if path is None:
            raise web.HTTPNotFound(text=f"No such runbook. There are: {', '.join(sorted(paths))}\n")
        return web.FileResponse(path, headers={"Content-Type": "text/plain; charset=utf-8"})

    return [web.get("/runbooks/{name}", runbook)]
