"""The route that Prometheus scrapes."""

from aiohttp import hdrs, web
from prometheus_client.exposition import gzip_accepted

from gpuvitals.catalog import COLLECTORS
from gpuvitals.exposition.cache import Exposition, Translation, View
from gpuvitals.exposition.formats import negotiate
from gpuvitals.settings import Settings
from gpuvitals.sources.sampler import Sampler
from gpuvitals.web.probes import fresh_snapshot
from gpuvitals.web.sending import response_of


def routes(settings: Settings, sampler: Sampler) -> list[web.RouteDef]:
    exposition = Exposition(settings.classic_buckets, _translation(settings), lean=settings.lean)
    disabled = frozenset(COLLECTORS) - settings.collectors

    async def metrics(request: web.Request) -> web.StreamResponse:
        view = View(
            negotiate(request.headers.get(hdrs.ACCEPT, "")),
            gzip_accepted(request.headers.get(hdrs.ACCEPT_ENCODING, "")),
            disabled | _unwanted(request, settings.collectors)
            if request.query_string
            else disabled,
        )
        headers = {hdrs.CONTENT_TYPE: view.format.value, hdrs.VARY: "Accept, Accept-Encoding"}
        if view.gzip:
            headers[hdrs.CONTENT_ENCODING] = "gzip"
        return response_of(exposition.parts(await fresh_snapshot(sampler), view), headers)

    return [web.get(settings.telemetry_path, metrics)]


def _translation(settings: Settings) -> Translation | None:
    if not settings.compat_dcgm:
        return None
    from gpuvitals.exposition.dcgm import DcgmNames

    return DcgmNames(settings)


def _unwanted(request: web.Request, enabled: frozenset[str]) -> frozenset[str]:
    """The collectors that `collect[]` or `exclude[]` leave out."""
    collect = frozenset(request.query.getall("collect[]", ()))
    exclude = frozenset(request.query.getall("exclude[]", ()))
    if collect and exclude:
        raise web.HTTPBadRequest(text="collect[] and exclude[] cannot be combined.\n")
    if unknown := (collect | exclude).difference(COLLECTORS):
        raise web.HTTPBadRequest(text=f"Unknown collector: {min(unknown)!r}\n")
    if off := collect - enabled:
        raise web.HTTPBadRequest(text=f"Disabled collector: {min(off)!r}\n")
    return enabled - collect if collect else exclude
