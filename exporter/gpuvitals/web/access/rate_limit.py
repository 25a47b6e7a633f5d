"""Applies `rate_limit` so that viewers of the status page never cause a failed scrape.

All open status pages share one allowance for their polling. A page that is refused gets the last
readings that any page was given. It then says that it is limited, how old the readings are and when
the next update is due, and it does not ask again before then.
"""

import math
import time
from collections import defaultdict
from functools import partial

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from gpuvitals.web.access.config import RateLimit

# Fixed files cost next to nothing, and the page needs a dozen of them at once.
_UNLIMITED_ROUTES = ("/", "/static/{name}", "/runbooks", "/runbooks/", "/runbooks/{name}")
_PAGE_DATA_ROUTE = "/static/live.json"
_LONGEST_RETRY_SECONDS = 2**31


class RateLimiter:
    """Each route has an allowance for programs, and another for people who follow a link to it."""

    def __init__(self) -> None:
        self._limit: RateLimit | None = None
        self._buckets: defaultdict[tuple[str, bool], _TokenBucket] = defaultdict(_TokenBucket)
        self._page_data: web.Response | None = None
        self._page_data_time = 0.0

    def admit(self, request: web.Request, handler: Handler, limit: RateLimit) -> Handler:
        """The handler that is to answer. Raises if the request is over the limit."""
        resource = request.match_info.route.resource  # None for a path that does not exist
        if resource is None or resource.canonical in _UNLIMITED_ROUTES:
            return handler
        if limit != self._limit:
            self._limit = limit
            self._buckets.clear()
        from_link = "text/html" in request.headers.get(hdrs.ACCEPT, "")
        wait = self._buckets[resource.canonical, from_link].take(limit)
        if resource.canonical == _PAGE_DATA_ROUTE:
            if wait and self._page_data is not None:
                return partial(self._repeat_page_data, wait)
            return partial(self._keep_page_data, handler)
        if wait:
            retry = _retry_after(wait)
            raise web.HTTPTooManyRequests(
                text=f"The exporter's rate_limit is used up. Try again in {retry} s.\n",
                headers={hdrs.RETRY_AFTER: retry},
            )
        return handler

    async def _keep_page_data(self, handler: Handler, request: web.Request) -> web.StreamResponse:
        response = await handler(request)
        assert isinstance(response, web.Response)
        self._page_data = web.Response(body=response.body, headers=response.headers)
        self._page_data_time = time.monotonic()
        return response

    async def _repeat_page_data(self, wait: float, _: web.Request) -> web.Response:
        """A refusal carries the last answer, so that a page that has just opened has readings."""
        assert self._page_data is not None
        refusal = web.Response(
            status=429, body=self._page_data.body, headers=self._page_data.headers
        )
        refusal.headers[hdrs.RETRY_AFTER] = _retry_after(wait)
        refusal.headers[hdrs.AGE] = str(round(time.monotonic() - self._page_data_time))
        return refusal


def _retry_after(wait: float) -> str:
    return str(math.ceil(min(wait, _LONGEST_RETRY_SECONDS)))


class _TokenBucket:
    def __init__(self) -> None:
        self._full_at = 0.0

    def take(self, limit: RateLimit) -> float:
        """0 if there was a token, or else the seconds until there is one."""
        now = time.monotonic()
        debt = max(self._full_at - now, 0)
        if (wait := debt - limit.interval * (limit.burst - 1)) > 0:
            return wait
        self._full_at = now + debt + limit.interval
        return 0
