"""Accepts connections, and keeps idle or slow ones from crowding out a scraper."""

import asyncio
import asyncio.sslproto
import socket
import ssl
from contextlib import suppress
from typing import TYPE_CHECKING

from aiohttp import web

if TYPE_CHECKING:
    from gpuvitals.web.access.reload import LiveConfig

MAX_CONNECTIONS = 256
_HANDSHAKE_SECONDS = 10
_TLS_HANDSHAKE_BYTE = b"\x16"
_RETRY_SECONDS = 0.1
STALL_SECONDS = 20
_TCP_NOTSENT_LOWAT = 25  # conda-forge builds Python without this name
_UNSENT_BYTES = 128 * 2**10
_BUFFER_BYTES = 16 * 2**10


class Connections:
    """When too many are open, one is dropped, preferably the oldest that was never answered."""

    def __init__(self, config: "LiveConfig | None") -> None:
        self._config = config
        # By descriptor, the oldest first.
        self._unserved: dict[int, socket.socket] = {}
        self._served: dict[int, socket.socket] = {}
        self._opening: set[asyncio.Task[None]] = set()
        # asyncio gives each TLS connection 256 KiB to read into, and has no setting for it.
        asyncio.sslproto.SSLProtocol.max_size = _BUFFER_BYTES

    async def accept(self, listener: socket.socket, server: web.Server) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                connection, _ = await loop.sock_accept(listener)
            except OSError:  # out of descriptors, or the peer has already left
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            self._admit(connection)
            task = asyncio.create_task(self._open(connection, server))
            self._opening.add(task)
            task.add_done_callback(self._opening.discard)
            # A flood of connections must leave turns for those that are already open.
            await asyncio.sleep(0)

    def count(self) -> int:
        self._unserved, self._served = _still_open(self._unserved), _still_open(self._served)
        return len(self._unserved) + len(self._served)

    def note_served(self, request: web.Request) -> None:
        """Makes its connection the last to be dropped."""
        if handle := request.get_extra_info("socket"):
            descriptor = handle.fileno()
            if connection := self._take(descriptor):
                self._served[descriptor] = connection

    def drop(self, request: web.Request) -> None:
        if handle := request.get_extra_info("socket"):
            _drop(handle)

    def _admit(self, connection: socket.socket) -> None:
        # Forget any closed connection that had this descriptor before.
        self._take(connection.fileno())
        if self.count() >= MAX_CONNECTIONS:
            # New connections may use half of the limit. Otherwise a scraper could be dropped before
            # it has sent its request.
            group = self._unserved if len(self._served) <= len(self._unserved) else self._served
            _drop(group.pop(next(iter(group))))
        self._unserved[connection.fileno()] = connection

    def _take(self, descriptor: int) -> socket.socket | None:
        return self._unserved.pop(descriptor, None) or self._served.pop(descriptor, None)

    async def _open(self, connection: socket.socket, server: web.Server) -> None:
        try:
            async with asyncio.timeout(_HANDSHAKE_SECONDS):
                context = await self._tls_context(connection)
                _limit_unsent_data(connection)
                transport, _ = await asyncio.get_running_loop().connect_accepted_socket(
                    server, connection, ssl=context
                )
                # Under TLS it would otherwise buffer 512 KiB of answers and 256 KiB of requests.
                transport.set_write_buffer_limits(_BUFFER_BYTES)
                if context:
                    transport.set_read_buffer_limits(2 * _BUFFER_BYTES)  # type: ignore[attr-defined]
        except OSError:  # includes a time-out and a failed handshake
            connection.close()

    async def _tls_context(self, connection: socket.socket) -> ssl.SSLContext | None:
        """Plain HTTP is accepted beside TLS so that probes work.

        The guard refuses it for other routes.
        """
        tls = self._config and self._config.current().tls
        if not tls:
            return None
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(connection, readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(connection)
        return tls.context if connection.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE_BYTE else None


def _limit_unsent_data(connection: socket.socket) -> None:
    """The kernel would hold 4 MiB for a client that does not read, for as long as it liked."""
    with suppress(OSError):  # a sandbox's kernel may lack these options
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALL_SECONDS * 1000)
        connection.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _UNSENT_BYTES)


def _still_open(connections: dict[int, socket.socket]) -> dict[int, socket.socket]:
    return {descriptor: each for descriptor, each in connections.items() if each.fileno() >= 0}


def _drop(connection: socket.socket) -> None:
    """Shuts the socket down. Its owner then sees the connection end, and closes it."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
