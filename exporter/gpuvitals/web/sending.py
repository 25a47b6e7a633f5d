"""Sends large answers, so that clients that do not read them hold a bounded amount of memory.

aiohttp sends every small answer. It cannot be left the large ones, because it hands a whole body
to the transport, which keeps a copy for each client, and it has no deadline for a write.

Here a large body is written in pieces, and bytes that several answers have in common are held once.
All large answers together may hold 16 MiB, or 2.25 times the largest of them if that is more. A
request whose answer does not fit waits. While one waits, clients that have fallen 2 s behind a pace
of 256 KiB a second are dropped, except the one that has read the most. So clients that do not read
delay a large scrape by about 2 s, and one scraper may be as slow as the deadline allows. Two
clients that keep the pace with different bodies make a third wait until one of them has finished.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, LooseHeaders

from gpuvitals.web.connections import Connections

WRITE_DEADLINE_SECONDS = 60
_LEAST_ROOM = 16 * 2**20
_ROOM_IN_BODIES = 2.25
"""Room for one slow scraper, for one other client, and for smaller answers beside them."""
_SLOWEST_BYTES_PER_SECOND = 256 * 2**10
_ALLOWED_LAG_SECONDS = 2
_CHECK_SECONDS = 0.25
_SMALL_WRITE = 32 * 2**10
_LARGE_WRITE = 512 * 2**10
_FEW_CONNECTIONS = 8


class _PartsResponse(web.StreamResponse):
    """An answer in parts that other answers share. Only a `Sender` can send it."""

    def __init__(self, parts: Sequence[bytes], headers: LooseHeaders) -> None:
        super().__init__(headers=headers)
        self.parts = parts


def response_of(parts: Sequence[bytes], headers: LooseHeaders) -> web.StreamResponse:
    if len(parts) == 1:
        return web.Response(body=parts[0], headers=headers)
    return _PartsResponse(parts, headers)


@dataclass(eq=False)
class _Transfer:
    request: web.Request
    parts: list[bytes]
    size: int
    sent: int = 0
    on_pace_until: float = field(default_factory=time.monotonic)

    def advance(self, count: int) -> None:
        self.sent += count
        # Reading fast earns no credit, or a client could fill its buffers and then stop.
        earned = self.on_pace_until + count / _SLOWEST_BYTES_PER_SECOND
        self.on_pace_until = min(earned, time.monotonic())

    def abort(self) -> None:
        """aiohttp then cancels the handler, because `handler_cancellation` is on."""
        if transport := self.request.transport:
            transport.abort()


class Sender:
    """A large answer waits until there is memory for it. Slow readers are dropped to free some."""

    def __init__(self, server: web.Server, connections: Connections) -> None:
        self._server = server
        self._connections = connections
        self._transfers: set[_Transfer] = set()
        # One copy of each part that is being sent, and how many transfers use it.
        self._held: dict[bytes, bytes] = {}
        self._uses: Counter[bytes] = Counter()
        self._held_size = 0
        self._room_freed = asyncio.Event()
        self._waiting = 0
        self._next_check: asyncio.TimerHandle | None = None

    async def answer(self, handler: Handler, request: web.Request) -> web.StreamResponse:
        while True:
            response = await handler(request)
            if response.status == 200:
                self._connections.note_served(request.protocol)
            parts = self._large_body(response)
            if parts is None:
                return response
            if self._has_room(parts):
                break
            # A request that waits must hold no body. Routes with large answers only read, so
            # the handler can run again.
            del response, parts
            await self._wait_for_room()

        transfer = _Transfer(request, self._hold(parts), sum(map(len, parts)))
        # aiohttp keeps a connection's last response, so the one that it gets has no body.
        response = web.StreamResponse(status=response.status, headers=response.headers)
        del parts
        self._transfers.add(transfer)
        deadline = asyncio.get_running_loop().call_later(WRITE_DEADLINE_SECONDS, transfer.abort)
        try:
            await self._write(transfer, response)
        except OSError:  # The client has left, which aiohttp would log as our error.
            response.force_close()
        finally:
            deadline.cancel()
            self._transfers.remove(transfer)
            self._release(transfer.parts)
        return response

    def _large_body(self, response: web.StreamResponse) -> Sequence[bytes] | None:
        """None for a body that fits one write, which is left to aiohttp."""
        if not isinstance(response, web.Response):
            return response.parts if isinstance(response, _PartsResponse) else None
        body = response.body
        if not isinstance(body, bytes) or len(body) <= _SMALL_WRITE:
            return None
        # Split it into parts, so that answers that differ only near the end can share the rest.
        return list(_pieces([body], _SMALL_WRITE)) if len(body) > self._write_size() else None

    def _write_size(self) -> int:
        # Large writes are faster. But the transport copies what the kernel does not take, and
        # TLS keeps a buffer as large as its largest write until the connection ends.
        return _LARGE_WRITE if len(self._server.connections) <= _FEW_CONNECTIONS else _SMALL_WRITE

    async def _write(self, transfer: _Transfer, response: web.StreamResponse) -> None:
        request = transfer.request
        response.content_length = transfer.size
        await response.prepare(request)
        if request.method == hdrs.METH_HEAD:
            return
        for piece in _pieces(transfer.parts, self._write_size()):
            await request.writer.write(piece)
            await request.writer.drain()
            transfer.advance(len(piece))
            self._connections.note_served(request.protocol)

    def _has_room(self, parts: Sequence[bytes]) -> bool:
        needed = sum(map(len, set(parts).difference(self._held)))
        largest = max([sum(map(len, parts)), *(each.size for each in self._transfers)])
        return not needed or self._held_size + needed <= max(_LEAST_ROOM, _ROOM_IN_BODIES * largest)

    def _hold(self, parts: Sequence[bytes]) -> list[bytes]:
        self._held_size += sum(map(len, set(parts).difference(self._held)))
        held = [self._held.setdefault(part, part) for part in parts]
        self._uses.update(held)
        return held

    def _release(self, parts: Sequence[bytes]) -> None:
        before = self._held_size
        for part in parts:
            self._uses[part] -= 1
            if not self._uses[part]:
                del self._uses[part], self._held[part]
                self._held_size -= len(part)
        if self._held_size < before:
            # All try again, the oldest first, since those that ask for the same parts fit together.
            self._room_freed.set()
            self._room_freed.clear()

    async def _wait_for_room(self) -> None:
        self._waiting += 1
        try:
            if not self._next_check:
                self._drop_slow_readers()
            await self._room_freed.wait()
        finally:
            self._waiting -= 1

    def _drop_slow_readers(self) -> None:
        """Runs again and again, but only for as long as a request waits for room."""
        self._next_check = None
        if not self._waiting:
            return
        loop = asyncio.get_running_loop()
        self._next_check = loop.call_later(_CHECK_SECONDS, self._drop_slow_readers)
        # Never drop the client that has read the most, because if one of them is a slow scraper, it
        # is that one.
        for transfer in sorted(self._transfers, key=lambda each: each.sent)[:-1]:
            if time.monotonic() - transfer.on_pace_until > _ALLOWED_LAG_SECONDS:
                transfer.abort()


def _pieces(parts: Iterable[bytes], size: int) -> Iterator[bytes]:
    """The same bytes in pieces of `size`, so that no write is tiny and none is large."""
    gathered: list[memoryview] = []
    missing = size
    for part in parts:
        rest = memoryview(part)
        while len(rest) >= missing:
            yield b"".join([*gathered, rest[:missing]])
            gathered, rest, missing = [], rest[missing:], size
        gathered.append(rest)
        missing -= len(rest)
    if missing < size:
        yield b"".join(gathered)
