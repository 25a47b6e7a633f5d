"""WSGI: any application on gunicorn or wsgiref, and Flask on any server."""

import functools
import threading
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from gpuvitals.client.integrations import requests, session
from gpuvitals.client.integrations.patching import Function, Patches
from gpuvitals.client.integrations.requests import Request

_WITH_THREADS = {"SyncWorker", "ThreadWorker"}
_WITH_GREENLETS = {"AsyncWorker"}


def patch_gunicorn(module: ModuleType, patches: Patches) -> None:
    def loading(original: Function) -> Function:
        @functools.wraps(original)
        def load_wsgi(worker: Any) -> None:
            original(worker)
            # Other kinds of worker keep an ASGI or aiohttp application under the same name.
            kinds = {kind.__name__ for kind in type(worker).__mro__}
            if kinds & (_WITH_THREADS | _WITH_GREENLETS) and session.current.records("gunicorn"):
                worker.wsgi = requests.Application(serve, "gunicorn", worker.wsgi)
                if kinds & _WITH_THREADS:  # A worker that has had no request yet is room to spare.
                    stage = session.current.stage(requests.STAGE)
                    stage._configure(None, worker.cfg.threads, None, None)
                    stage._join()

        return load_wsgi

    patches.wrap("load_wsgi", loading, module.Worker)


def patch_wsgiref(module: ModuleType, patches: Patches) -> None:
    def running(original: Function) -> Function:
        @functools.wraps(original)
        def run(handler: Any, application: Function) -> Any:
            # prometheus_client serves a program's own metrics with wsgiref.
            if not str(getattr(application, "__module__", "")).startswith("prometheus_client"):
                application = functools.partial(serve, "wsgiref", application)
            return original(handler, application)

        return run

    patches.wrap("run", running, module.BaseHandler)


def patch_flask(module: ModuleType, patches: Patches) -> None:
    patches.wrap("wsgi_app", functools.partial(timed_method, "flask"), module.Flask)


def timed_method(integration: str, original: Function) -> Function:
    @functools.wraps(original)
    def call(self: Any, environ: Any, start_response: Function) -> Any:
        return serve(integration, functools.partial(original, self), environ, start_response)

    return call


def serve(integration: str, application: Function, environ: Any, start_response: Function) -> Any:
    header = environ.get
    if not session.current.records(integration) or requests.stays_open(
        header("HTTP_ACCEPT", ""), header("HTTP_UPGRADE", "")
    ):
        return application(environ, start_response)
    if outer := requests.current():
        return application(environ, functools.partial(_noting, outer, environ, start_response))
    if "process_request_thread" in threading.current_thread().name:
        session.current.stage(requests.STAGE)._unlimited = True
    request = Request(environ.get("REQUEST_METHOD"))
    try:
        with request:
            body = application(
                environ, functools.partial(_noting, request, environ, start_response)
            )
    except BaseException:
        request.end(failed=True)
        raise
    # Servers look at the type of these, to add a length or to send a file without copying it.
    if hasattr(body, "__len__") or type(body) is environ.get("wsgi.file_wrapper"):
        request.end()
        return body
    return (_Iterator if hasattr(body, "__next__") else _Body)(body, request)


def _noting(
    request: Request,
    environ: Any,
    start_response: Function,
    status: Any,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    request.failed = str(status).startswith("5")
    rule = getattr(environ.get("werkzeug.request"), "url_rule", None)
    request.route = request.route or getattr(rule, "rule", None)
    return start_response(status, *args, **kwargs)


class _Body:
    """A response that may do its work while it is sent."""

    def __init__(self, body: Any, request: Request) -> None:
        self._body = body
        self._request = request

    def __getattr__(self, name: str) -> Any:
        return getattr(self._body, name)

    def __iter__(self) -> Iterator[bytes]:
        return _Iterator(iter(self._body), self._request)

    def close(self) -> None:
        self._request.end()
        if hasattr(self._body, "close"):
            self._body.close()


class _Iterator(_Body):
    def __iter__(self) -> Iterator[bytes]:
        return self

    def __next__(self) -> bytes:
        try:
            chunk: bytes = next(self._body)
        except BaseException as error:
            self._request.end(failed=not isinstance(error, StopIteration))
            raise
        return chunk
