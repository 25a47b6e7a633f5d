"""Binds the listening sockets.

This happens before the event loop exists, so that a port in use stops the start at once. aiohttp's
`TCPSite` would bind later, and would give IPv4 and IPv6 different ports when asked for a free one.
"""

import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from gpuvitals.settings import Address, SetupError

_BACKLOG = 1024


@contextmanager
def listening(addresses: Sequence[Address]) -> Iterator[list[socket.socket]]:
    with ExitStack() as stack:
        yield [stack.enter_context(_listen(address)) for address in addresses]


def url(listener: socket.socket, *, secure: bool) -> str:
    host, port = listener.getsockname()[:2]
    address = Address("localhost" if host in ("::", "0.0.0.0") else host, port)
    return f"{'https' if secure else 'http'}://{address}"


def _listen(address: Address) -> socket.socket:
    both = not address.host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in address.host else socket.AF_INET
    try:
        host = socket.gethostbyname(address.host) if family == socket.AF_INET else address.host
        listener = socket.create_server(
            (host, address.port), family=family, backlog=_BACKLOG, dualstack_ipv6=both
        )
    except (socket.gaierror, UnicodeError) as error:
        raise SetupError(f"cannot listen on {address}: unknown host") from error
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise SetupError(f"cannot listen on {address}: {cause}") from error
    listener.setblocking(False)
    return listener
