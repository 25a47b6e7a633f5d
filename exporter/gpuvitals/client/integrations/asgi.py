"""ASGI: any application on uvicorn, and Starlette or FastAPI on any server."""

import functools
from types import ModuleType
from typing import Any

from gpuvitals.client.integrations import requests, session
from gpuvitals.client.integrations.patching import Function, Patches
from gpuvitals.client.integrations.requests import Request


def patch_uvicorn(module: ModuleType, patches: Patches) -> None:
    def loading(original: Function) -> Function:
        @functools.wraps(original)
        def load(config: Any) -> None:
            original(config)
            config.loaded_app = requests.Application(serve, "uvicorn", config.loaded_app)

        return load

    patches.wrap("load", loading, module.Config)


def patch_starlette(module: ModuleType, patches: Patches) -> None:
    patches.wrap("__call__", functools.partial(timed_method, "starlette"), module.Starlette)


def patch_anyio(module: ModuleType, patches: Patches) -> None:
    """Starlette runs a handler that is a plain `def` through this."""

    def running(original: Function) -> Function:
        @functools.wraps(original)
        async def run_sync(func: Function, *args: Any, **kwargs: Any) -> Any:
            return await original(requests.for_current_request(func), *args, **kwargs)

        return run_sync

    patches.wrap("run_sync", running, module)


def timed_method(integration: str, original: Function) -> Function:
    @functools.wraps(original)
    async def __call__(self: Any, scope: Any, receive: Any, send: Any) -> Any:
        if requests.current():
            return await original(self, scope, receive, send)
        return await serve(integration, functools.partial(original, self), scope, receive, send)

    return __call__


async def serve(
    integration: str, application: Function, scope: Any, receive: Any, send: Any
) -> Any:
    if requests.current() or not (_is_request(scope) and session.current.records(integration)):
        return await application(scope, receive, send)
    request = Request(scope.get("method"))

    def end(*, failed: bool = False) -> None:
        if not request.ended:
            request.route = request.route or _template(scope)
            request.end(failed=failed)

    async def send_and_note(message: Any) -> None:
        kind = message.get("type")
        if kind == "http.response.start":
            request.failed = message.get("status", 0) >= 500
        await send(message)
        # Background tasks run after this, and the client does not wait for them.
        if kind == "http.response.body" and not message.get("more_body"):
            end()

    try:
        with request:
            return await application(scope, receive, send_and_note)
    except Exception:
        end(failed=True)
        raise
    finally:
        end()


def _is_request(scope: Any) -> bool:
    if scope.get("type") != "http":
        return False
    for name, value in scope.get("headers", ()):
        if name == b"accept":
            return not requests.stays_open(value.decode("latin-1"), "")
    return True


def _template(scope: Any) -> str | None:
    """Starlette's route lacks the prefixes of routers and mounts, so those come from the path."""
    own = getattr(scope.get("route"), "path", None)
    if not isinstance(own, str):
        return None
    if str(scope.get("path")).count("/") == own.count("/"):  # It has no prefix.
        return own
    values = {name: str(value) for name, value in (scope.get("path_params") or {}).items()}
    inside = {name for name in values if f"{{{name}}}" in own or f"{{{name}:" in own}
    parts = own.count("/") + sum(values[name].count("/") for name in inside)
    prefix = str(scope.get("path")).split("/")
    prefix = prefix[: max(len(prefix) - parts, 0)]
    for name in values.keys() - inside:
        if values[name] not in prefix:  # We cannot tell which part of the prefix is a value.
            return own
        prefix = [f"{{{name}}}" if part == values[name] else part for part in prefix]
    return "/".join(prefix) + own if hasattr(scope["route"], "endpoint") else own
