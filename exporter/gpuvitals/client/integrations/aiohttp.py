"""aiohttp's server."""

import functools
from types import ModuleType
from typing import Any

from gpuvitals.client.integrations import requests, session
from gpuvitals.client.integrations.patching import Function, Patches


def patch(module: ModuleType, patches: Patches) -> None:
    patches.wrap("_handle", _handling, module.Application)


def _handling(original: Function) -> Function:
    @functools.wraps(original)
    async def _handle(application: Any, theirs: Any) -> Any:
        header = theirs.headers.get
        stays_open = requests.stays_open(header("Accept", ""), header("Upgrade", ""))
        if stays_open or not session.current.records("aiohttp"):
            return await original(application, theirs)
        request = requests.Request(theirs.method)
        try:
            with request:
                response = await original(application, theirs)
            request.failed = getattr(response, "status", 500) >= 500
            return response
        except Exception as error:  # A redirect or a 404 is raised too.
            request.failed = getattr(error, "status_code", 500) >= 500
            raise
        finally:
            route = getattr(getattr(theirs, "_match_info", None), "route", None)
            request.route = getattr(getattr(route, "resource", None), "canonical", None)
            request.end()

    return _handle
