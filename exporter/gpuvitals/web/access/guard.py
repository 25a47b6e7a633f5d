"""Enforces the web configuration on every route except the probes."""

import base64

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from gpuvitals.web import probes
from gpuvitals.web.access.config import WebConfig
from gpuvitals.web.access.passwords import Passwords
from gpuvitals.web.access.rate_limit import RateLimiter
from gpuvitals.web.access.reload import LiveConfig
from gpuvitals.web.access.tls import Tls


class Guard:
    def __init__(self, live: LiveConfig) -> None:
        self._live = live
        self._passwords = Passwords()
        self._limiter = RateLimiter()

    async def admit(self, request: web.Request, handler: Handler) -> Handler:
        """The handler that is to answer. Raises if the request is refused."""
        if request.rel_url.raw_path in (probes.HEALTHY, probes.READY):
            return handler
        config = self._live.current()
        if config.tls:
            _check_connection(request, config.tls)
        if config.users:
            await _check_password(request, config, self._passwords)
        # The rate limit comes last, so that unauthenticated clients cannot use up the scraper's
        # allowance.
        if config.rate_limit:
            return self._limiter.admit(request, handler, config.rate_limit)
        return handler

    async def add_headers(self, _: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(self._live.current().headers)


def _check_connection(request: web.Request, tls: Tls) -> None:
    # Not request.secure, which believes the scheme in the request line.
    context = request.get_extra_info("sslcontext")
    if context is None:
        raise web.HTTPBadRequest(text="This server speaks HTTPS.\n")
    if not tls.requires_client_certificate:
        return
    if context is not tls.context:
        # Its certificate was checked against an authority that may be gone. A client follows
        # the redirect on a new connection, so it loses no scrape.
        again = web.HTTPTemporaryRedirect(
            request.rel_url.with_path("/" + request.path.lstrip("/")).with_query(request.query)
        )
        again.force_close()
        raise again
    certificate = request.get_extra_info("peercert")
    if not certificate:
        raise web.HTTPForbidden(text="A client certificate is required.\n")
    names = {name for _, name in certificate.get("subjectAltName", ())}
    if tls.allowed_sans and tls.allowed_sans.isdisjoint(names):
        raise web.HTTPForbidden(text="The client certificate has none of the allowed names.\n")


async def _check_password(request: web.Request, config: WebConfig, passwords: Passwords) -> None:
    scheme, _, encoded = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    try:
        name, colon, password = base64.b64decode(encoded.strip(), validate=True).partition(b":")
    except ValueError:
        name = colon = password = b""
    if scheme.lower() == "basic" and colon:
        user = name.decode(errors="surrogateescape")
        if await passwords.check(config.users, request.remote or "", user, password):
            return
    raise web.HTTPUnauthorized(
        headers={hdrs.WWW_AUTHENTICATE: 'Basic realm="gpuvitals", charset="UTF-8"'}
    )
