"""Runs the application on the event loop until a signal asks it to stop."""

import asyncio
import logging
import signal
import socket
from collections.abc import Callable, Sequence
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
    connections = Connections(config)
    sender, guard = Sender(connections), None
    if config:
        from gpuvitals.web.access.guard import Guard

        guard = Guard(config)
        application.on_response_prepare.append(guard.add_headers)

    @web.middleware
    async def answer(request: web.Request, handler: Handler) -> web.StreamResponse:
        # The sender may run a handler more than once, and the guard must count the request once.
        if guard:
            handler = await guard.admit(request, handler)
        return await sender.answer(request, handler)

    application.middlewares.append(answer)
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)

    async def serve() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        if already_stopped():
            return
        runner = web.AppRunner(
            application,
            access_log=None,
            handler_cancellation=True,
            shutdown_timeout=1,
            # No route reads a body, so none is inflated or waited for.
            auto_decompress=False,
            lingering_time=0,
            read_bufsize=4096,
        )
        await runner.setup()
        assert runner.server
        async with asyncio.TaskGroup() as group:
            accepting = [
                group.create_task(connections.accept(listener, runner.server))
                for listener in listeners
            ]
            on_listening()
            await stop.wait()
            for task in accepting:
                task.cancel()
        await runner.cleanup()

    asyncio.run(serve())


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A malformed request gets its 400, and no traceback in the log."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
