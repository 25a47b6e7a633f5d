"""Accepts connections, and keeps idle or slow ones from crowding out a scraper.

aiohttp parses the requests, refuses lines over 8 kB, closes idle connections after an hour, and
cancels a handler whose client has left. This module replaces aiohttp's `SockSite` for three things
that no option of aiohttp does:

- It limits the number of connections. aiohttp accepts them until the process has no descriptors
  left. A short `keepalive_timeout` is no limit, and would close Prometheus's own connection.
- It serves TLS and plain HTTP on one port, and gives each new connection the current certificates.
  A `SockSite` has one SSL context for its whole life, and refuses plain HTTP if it has one.
- It ends a connection whose client has stopped reading. `keepalive_timeout` applies only between
  requests, so aiohttp would wait for that client for ever.
"""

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

_Sockets = dict[web.RequestHandler, socket.socket]


class Connections:
    """At the limit, a new connection replaces the one that has had no answer for the longest.

    One that has never had an answer is preferred.
    """

    def __init__(self, config: "LiveConfig | None") -> None:
        self._config = config
        # The oldest come first. `server.connections` lacks those that are in their TLS handshake.
        self._unserved: _Sockets = {}
        self._served: _Sockets = {}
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
            self._make_room()
            protocol = server()
            self._unserved[protocol] = connection
            task = asyncio.create_task(self._open(connection, protocol))
            self._opening.add(task)
            task.add_done_callback(self._opening.discard)
            # A flood of connections must leave turns for those that are already open.
            await asyncio.sleep(0)

    def note_served(self, protocol: web.RequestHandler) -> None:
        """Makes this connection the last to be dropped."""
        if connection := self._served.pop(protocol, None) or self._unserved.pop(protocol, None):
            self._served[protocol] = connection

    def _make_room(self) -> None:
        self._unserved, self._served = _still_open(self._unserved), _still_open(self._served)
        if len(self._unserved) + len(self._served) >= MAX_CONNECTIONS:
            # New connections may use half of the limit. Otherwise a scraper could be dropped before
            # it has sent its request.
            group = self._unserved if len(self._served) <= len(self._unserved) else self._served
            # It may have no transport yet. Whoever reads from it sees it end, and closes it.
            with suppress(OSError):
                group.pop(next(iter(group))).shutdown(socket.SHUT_RDWR)

    async def _open(self, connection: socket.socket, protocol: web.RequestHandler) -> None:
        try:
            async with asyncio.timeout(_HANDSHAKE_SECONDS):
                context = await self._tls_context(connection)
                _limit_unsent_data(connection)
                transport, _ = await asyncio.get_running_loop().connect_accepted_socket(
                    lambda: protocol, connection, ssl=context
                )
                # Under TLS it would otherwise buffer 512 KiB of answers and 256 KiB of requests.
                transport.set_write_buffer_limits(_BUFFER_BYTES)
                if context:
                    transport.set_read_buffer_limits(2 * _BUFFER_BYTES)  # type: ignore[attr-defined]
        except OSError:  # includes a time-out and a failed handshake
            connection.close()

    async def _tls_context(self, connection: socket.socket) -> ssl.SSLContext | None:
        """The context to use, or None if the client's first byte does not start a handshake.

        Plain HTTP is accepted so that probes work. The guard refuses it for all other routes.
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


def _still_open(sockets: _Sockets) -> _Sockets:
    return {protocol: each for protocol, each in sockets.items() if each.fileno() >= 0}
