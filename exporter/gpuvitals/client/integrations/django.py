"""Django, on any WSGI or ASGI server."""

import functools
from types import ModuleType
from typing import Any

from gpuvitals.client.integrations import asgi, requests, wsgi
from gpuvitals.client.integrations.patching import Function, Patches


def patch_wsgi(module: ModuleType, patches: Patches) -> None:
    patches.wrap("__call__", functools.partial(wsgi.timed_method, "django"), module.WSGIHandler)


def patch_asgi(module: ModuleType, patches: Patches) -> None:
    patches.wrap("__call__", functools.partial(asgi.timed_method, "django"), module.ASGIHandler)


def patch_routing(module: ModuleType, patches: Patches) -> None:
    patches.wrap("resolve_request", _noting_the_route, module.BaseHandler)


def _noting_the_route(original: Function) -> Function:
    @functools.wraps(original)
    def resolve_request(handler: Any, request: Any) -> Any:
        match = original(handler, request)
        if ours := requests.current():
            ours.route = f"/{match.route}"
        return match

    return resolve_request
