"""Reaches the API server as a pod does: by its variables, and its service account's files."""

import contextlib
import ipaddress
import json
import os
import re
import ssl
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path
from typing import Any

import aiohttp

from gpuvitals import __version__
from gpuvitals.settings import Address, SetupError

TIMEOUT_SECONDS = 10
_KEEP_ALIVE_SECONDS = 60
_MOST_FILE_BYTES = 2**20
_MOST_QUOTED = 500


class ApiError(Exception):
    def __init__(self, message: str, status: int | None = None) -> None:
        """`status` is that of the server's refusal, or None if there was no answer."""
        super().__init__(message)
        self.status = status


class ApiServer:
    """The kubelet replaces the token and the authorities, so each request reads them anew."""

    def __init__(self, folder: Path) -> None:
        self.url = f"https://{_address()}"
        self._folder = folder
        self._session: aiohttp.ClientSession | None = None
        self._credentials()

    async def request(self, method: str, path: str, body: object = None) -> Any:
        try:
            token, trust = self._credentials()
        except SetupError as error:
            raise ApiError(str(error)) from error
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json"}
        if method == "PATCH":
            headers["Content-Type"] = "application/strategic-merge-patch+json"
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(keepalive_timeout=_KEEP_ALIVE_SECONDS),
            timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS),
            headers={"User-Agent": f"gpuvitals/{__version__}"},
        )
        try:
            async with self._session.request(
                method,
                self.url + path,
                json=body,
                headers=headers,
                ssl=trust,
                allow_redirects=False,
            ) as response:
                content = await response.read()
        except TimeoutError as error:
            raise ApiError(f"{method} {path}: no answer in {TIMEOUT_SECONDS} s") from error
        except aiohttp.ClientError as error:
            raise ApiError(f"{method} {path}: {error}") from error
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            said = response.reason
            with contextlib.suppress(ValueError, KeyError, TypeError):
                said = json.loads(content)["message"][:_MOST_QUOTED]
            raise ApiError(f"{method} {path}: {response.status} {said}", response.status)
        return json.loads(content)

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()

    def _credentials(self) -> tuple[str, ssl.SSLContext]:
        token = self._read("token")
        if not re.fullmatch(r"[!-~]+", token):
            raise SetupError(f"{self._folder / 'token'} does not hold a token")
        try:
            return token, _trusting(self._read("ca.crt"))
        except (ssl.SSLError, ValueError) as error:
            raise SetupError(f"{self._folder / 'ca.crt'} holds no certificate in PEM") from error

    def _read(self, name: str) -> str:
        path = self._folder / name
        try:
            with path.open("rb") as file:
                content = file.read(_MOST_FILE_BYTES)
        except OSError as error:
            raise SetupError(
                f"--kubernetes.node-condition cannot read {path}: {error.strerror}; give the pod "
                "its service account's token, or set --kubernetes.service-account-dir"
            ) from error
        text = content.decode(json.detect_encoding(content), errors="replace")
        return "\n".join(text.strip().splitlines())


def variable(name: str, pattern: str, what: str) -> str:
    value = os.environ.get(name)
    if not value:
        raise SetupError(f"--kubernetes.node-condition needs the variable {name}, which is not set")
    if not re.fullmatch(pattern, value, re.ASCII):
        raise SetupError(f"{name} is {value!r}, which is not a valid {what}")
    return value


def _address() -> Address:
    host = variable("KUBERNETES_SERVICE_HOST", r"[\w.:-]+", "address")
    if ":" in host:
        try:
            ipaddress.IPv6Address(host)
        except ValueError as error:
            raise SetupError(f"KUBERNETES_SERVICE_HOST is no IPv6 address: {error}") from error
    port = int(variable("KUBERNETES_SERVICE_PORT", r"[1-9]\d{0,4}", "port"))
    if port > 65535:
        raise SetupError(f"KUBERNETES_SERVICE_PORT is {port}, which is above 65535")
    return Address(host, port)


@lru_cache(maxsize=1)
def _trusting(authorities: str) -> ssl.SSLContext:
    """As Go's client does. From Python 3.13 the default context refuses some clusters' own CA."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    # A bundle's comments may be in any script, and OpenSSL takes only ASCII.
    context.load_verify_locations(cadata=authorities.encode("ascii", "replace").decode())
    return context
