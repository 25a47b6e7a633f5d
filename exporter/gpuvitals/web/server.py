"""Runs the application on the event loop until a signal asks it to stop."""

import asyncio
import logging
import signal
import socket
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from gpuvitals.web.connections import Connections
from gpuvitals.web.sending import Sender

if TYPE_CHECKING:
    from gpuvitals.web.access.reload import LiveConfig


def run(
    application: web.Application,
    listeners: Sequence[socket.socket],
    config: "LiveConfig | None",
    on_listening: Callable[[], None],
    already_stopped: Callable[[], bool],
) -> None:
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)

    async def serve() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        if already_stopped():
            return
        if config:
            from gpuvitals.web.access.guard import Guard

            guard = Guard(config)

            @web.middleware
            async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
                # The sender may run a handler again, and the guard must count the request once.
                return await sender.answer(await guard.admit(request, handler), request)

            application.middlewares.append(guarded)
            application.on_response_prepare.append(guard.add_headers)
        runner = web.AppRunner(
            application,
            access_log=None,
            handler_cancellation=True,
            shutdown_timeout=1,
            # The exporter reads no request's body, so none is inflated or waited for.
            auto_decompress=False,
            lingering_time=0,
            read_bufsize=4096,
        )
        await runner.setup()
        server = runner.server
        assert server
        connections = Connections(config)
        sender = Sender(server, connections)
        if not config:
            # Only the guard needs to know the route, so without it a scrape is spared the cost of
            # aiohttp's middlewares.
            server.request_handler = partial(sender.answer, server.request_handler)
        async with asyncio.TaskGroup() as group:
            accepting = [group.create_task(connections.accept(each, server)) for each in listeners]
            on_listening()
            await stop.wait()
            for task in accepting:
                task.cancel()
        await runner.cleanup()

    asyncio.run(serve())


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A malformed request gets its 400, and no traceback in the log."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
