"""Requests, on real servers and frameworks."""

import contextlib
import http.client
import threading

import pytest

from rig.processes import free_port
from rig.waiting import wait_for
from tests.run.rig import PYTHON, script, under_run

pytestmark = pytest.mark.xdist_group("run-services")

FASTAPI = """
    import asyncio, threading, time
    from fastapi import APIRouter, FastAPI
    from fastapi.responses import StreamingResponse
    app, device, slots = FastAPI(), threading.Lock(), asyncio.Semaphore(1)

    @app.get("/items/{number}")
    def item(number: int):
        return 1 // number

    @app.get("/stream")
    def stream():
        return StreamingResponse(time.sleep(0.1) or b"x" for _ in range(3))

    def model():
        time.sleep(0.05)

    @app.get("/locked")
    def locked():
        with device:
            model()

    @app.get("/blocking")
    async def blocking():
        model()

    async def ask_backend():
        await asyncio.sleep(0.05)

    @app.get("/awaiting")
    async def awaiting():
        await ask_backend()

    @app.get("/limited")
    async def limited():
        async with slots:
            await ask_backend()

    router, mounted = APIRouter(), FastAPI()
    router.get("/{name}")(lambda name: 0)
    mounted.get("/files/{path:path}")(lambda path: 0)
    app.include_router(router, prefix="/teams/{team}/users")
    app.mount("/v2", mounted)

    for number in range(100):
        app.get(f"/many{number}")(lambda: 0)
    """
FLASK = """
    import time
    from flask import Flask
    app = Flask("shop")

    @app.get("/items/<int:number>")
    def item(number):
        return str(1 // number)

    @app.get("/stream")
    def stream():
        return (time.sleep(0.1) or b"x" for _ in range(3))

    @app.get("/slow")
    def slow():
        time.sleep(0.05)
        return "done"
    """
DJANGO = """
    import time
    from django.conf import settings
    from django.core.asgi import get_asgi_application
    from django.core.wsgi import get_wsgi_application
    from django.http import HttpResponse, StreamingHttpResponse
    from django.urls import path
    settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="none")
    urlpatterns = [
        path("items/<int:number>", lambda _, number: HttpResponse(str(1 // number))),
        path("stream", lambda _: StreamingHttpResponse(time.sleep(0.1) or b"x" for _ in range(3))),
    ]
    app, asgi_app = get_wsgi_application(), get_asgi_application()
    """
AIOHTTP = """
    import asyncio, sys
    from aiohttp import web

    async def item(request):
        return web.Response(text=str(1 // int(request.match_info["number"])))

    async def stream(request):
        response = web.StreamResponse()
        await response.prepare(request)
        for _ in range(3):
            await asyncio.sleep(0.1)
            await response.write(b"x")
        return response

    app = web.Application()
    app.add_routes([web.get("/items/{number}", item), web.get("/stream", stream)])
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]))
    """
UVICORN = "-m uvicorn --host 127.0.0.1 --port {port} --no-access-log "
GUNICORN = "-m gunicorn --no-control-socket --bind 127.0.0.1:{port} "
WSGIREF = """
    import sys, wsgiref.simple_server
    wsgiref.simple_server.make_server("127.0.0.1", int(sys.argv[1]), app).serve_forever()
    """
ON_ASGI = """
    from asgiref.wsgi import WsgiToAsgi
    bridged = WsgiToAsgi(app)
    """
SERVICES = {
    "fastapi": ([FASTAPI], UVICORN + "shop:app", "/items/{number}"),
    "flask": ([FLASK], GUNICORN + "shop:app", "/items/<int:number>"),
    "flask-threads": ([FLASK], GUNICORN + "--threads 2 shop:app", "/items/<int:number>"),
    "flask-gevent": ([FLASK], GUNICORN + "-k gevent shop:app", "/items/<int:number>"),
    "flask-on-asgi": ([FLASK, ON_ASGI], UVICORN + "shop:bridged", "/items/<int:number>"),
    "django-wsgiref": ([DJANGO, WSGIREF], "shop.py {port}", "/items/<int:number>"),
    "django-asgi": ([DJANGO], UVICORN + "shop:asgi_app", "/items/<int:number>"),
    "aiohttp": ([AIOHTTP], "shop.py {port}", "/items/{number}"),
}


def get(port, path, **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as client:
        client.request("GET", path, headers=headers)
        response = client.getresponse()
        return response.status, response.read()


@contextlib.contextmanager
def serving(node, folder, service, pipeline):
    parts, command, _ = SERVICES[service]
    script(folder, "shop.py", *parts)
    port = free_port()
    words = command.format(port=port).split()
    with node.start(*under_run("--pipeline", pipeline), PYTHON, *words, cwd=folder) as server:

        def answers():
            with contextlib.suppress(ConnectionError):
                return get(port, "/items/1") == (200, b"1")

        wait_for(answers, 120)
        yield port
    assert "gpuvitals:" not in server.log


@contextlib.contextmanager
def load(port, path, clients, pause=0.0):
    stop = threading.Event()

    def ask():
        while not stop.wait(pause):
            get(port, path)

    threads = [threading.Thread(target=ask) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


@pytest.mark.parametrize("service", SERVICES)
def test_each_request_counts_once_under_its_template(node, tmp_path, service):
    with serving(node, tmp_path, service, service) as port:
        statuses = [
            get(port, path)[0] for path in ("/items/7", "/items/0", "/secret-1", "/secret-2")
        ]
        assert statuses == [200, 500, 404, 404]
        assert get(port, "/stream") == (200, b"xxx")
        assert get(port, "/stream", Accept="text/event-stream") == (200, b"xxx")
        scrape = node.settled()
    route = SERVICES[service][2]
    requests = scrape.by("route", "route_requests_total", pipeline=service)
    assert requests == {route: 3, "(unmatched)": 2, "/stream": 1}
    assert scrape.value("route_failures_total", pipeline=service, route=route) == 1
    assert scrape.value("route_seconds_total", pipeline=service, route="/stream") >= 0.3
    assert scrape.value("pipeline_items_total", pipeline=service) == 6
    handler = {"pipeline": service, "stage": "handler"}
    figures = ("stage_items_total", "stage_errors_total", "stage_in_flight")
    assert [scrape.value(name, **handler) for name in figures] == [6, 1, 0]
    assert "secret" not in scrape.text


def test_a_template_has_the_prefixes_of_routers_and_mounts(node, tmp_path):
    with serving(node, tmp_path, "fastapi", "prefixes") as port:
        assert [get(port, path)[0] for path in ("/teams/red/users/ann", "/v2/files/a/b")] == [
            200
        ] * 2
        requests = node.settled().by("route", "route_requests_total", pipeline="prefixes")
    assert set(requests) == {
        "/items/{number}",
        "/teams/{team}/users/{name}",
        "/v2/files/{path:path}",
    }


def test_servers_and_middleware_can_use_the_application_as_before(node, tmp_path):
    hook = "def post_worker_init(worker): worker.wsgi.app_context()"
    script(tmp_path, "gunicorn.conf.py", hook)
    with serving(node, tmp_path, "flask", "hooked"):
        pass
    call = "next(shop.app(werkzeug.test.create_environ('/items/1'), lambda *_: 0))"
    code = f"import shop, werkzeug.test; print({call})"
    assert node.run(*under_run(), PYTHON, "-c", code, cwd=tmp_path).stdout == "b'1'\n"


def test_routes_are_bounded(node, tmp_path):
    with serving(node, tmp_path, "fastapi", "many") as port:
        for number in range(100):
            get(port, f"/many{number}")
        requests = node.settled().by("route", "route_requests_total", pipeline="many")
    assert (len(requests), sum(requests.values()), requests["(other)"]) == (65, 101, 37)


@pytest.mark.parametrize(
    ("path", "state", "bound", "function", "words"),
    [
        ("/locked", "bottleneck", "contention", "model", "wait at locked (shop.py:"),
        ("/limited", "bottleneck", "contention", "ask_backend", "wait at limited (shop.py:"),
        ("/blocking", "bottleneck", "io", "model", "event loop"),
        ("/awaiting", "unknown", None, "ask_backend", "in flight"),
    ],
)
def test_what_limits_a_fastapi_service(node, tmp_path, path, state, bound, function, words):
    with serving(node, tmp_path, "fastapi", path) as port, load(port, path, 6):
        verdict = node.verdict_until(
            path,
            lambda v: (v["state"], v["bound"]) == (state, bound) and v["code"],
            never=None if bound else "bottleneck",
        )
    assert verdict["code"][0]["function"] == function
    assert words in verdict["advice"]
    assert verdict["bottleneck"] == ("handler" if bound else None)


def test_gunicorn_has_room_until_its_workers_are_full(node, tmp_path):
    with serving(node, tmp_path, "flask-threads", "full") as port:
        with load(port, "/slow", 1, pause=0.2):
            node.verdict_until("full", lambda verdict: verdict["state"] == "clear")
        with load(port, "/slow", 8):
            verdict = node.verdict_until("full", lambda verdict: verdict["bound"] == "io")
    assert (verdict["bottleneck"], verdict["code"][0]["function"]) == ("handler", "slow")
    assert [(each["stage"], each["workers"]) for each in verdict["stages"]] == [("handler", 2)]
    assert [(each["queue"], each["consumer"]) for each in verdict["queues"]] == [
        ("requests", "handler")
    ]
