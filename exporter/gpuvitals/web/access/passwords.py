"""Checks passwords so that a flood of wrong ones cannot starve a scraper."""

import asyncio
import hmac
import secrets
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from weakref import WeakValueDictionary

import bcrypt

_REMEMBERED = 256
_BCRYPT_LIMIT = 72  # bcrypt reads no further, and its library refuses more


class Passwords:
    """bcrypt is slow on purpose, so it runs on one thread and right answers are remembered."""

    def __init__(self) -> None:
        self._key = secrets.token_bytes(32)
        self._accepted: set[bytes] = set()
        self._locks: WeakValueDictionary[tuple[str, str | None], asyncio.Lock] = (
            WeakValueDictionary()
        )
        self._thread = ThreadPoolExecutor(1, "bcrypt")

    async def check(
        self, users: Mapping[str, bytes], peer: str, name: str, password: bytes
    ) -> bool:
        known = name in users
        # An unknown name costs as much time as a known one, so that names cannot be probed.
        hashed = users[name] if known else next(iter(users.values()))
        fingerprint = hmac.digest(self._key, hashed + password, "sha256")
        if known and fingerprint in self._accepted:
            return True
        # Each peer and user has one check in the queue, however many requests it has open.
        lock = self._locks.setdefault((peer, name if known else None), asyncio.Lock())
        async with lock:
            matches = await asyncio.get_running_loop().run_in_executor(
                self._thread, bcrypt.checkpw, password[:_BCRYPT_LIMIT], hashed
            )
        if not (known and matches):
            return False
        if len(self._accepted) >= _REMEMBERED:
            self._accepted.pop()
        self._accepted.add(fingerprint)
        return True
