"""Keeps further workers from starting while a stalled call holds the driver's lock.

NVML's start wants that lock for writing, as a process list does, and would block every GPU.
"""

from gpuvitals.sources.gpus.pool import Pool, Post


class StartGuard:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._start_has_blocked = False

    def check(self, main: Post, posts: list[Post], now: float) -> bool:
        """Whether a worker may start beside the main one. Ends those whose start blocks it."""
        reader = main.worker
        stalled_since = (
            [reader.asked[call.gpu] for call in reader.stalled_calls(now)] if reader else []
        )
        if not stalled_since:
            self._start_has_blocked = False
        # A holder of the lock that sleeps does not look like one, and shows only by this.
        for post in posts:
            starting = (
                post.worker if post is not main and post.worker and not post.worker.census else None
            )
            if starting and len(stalled_since) > 1 and max(stalled_since) > starting.started:
                self._pool.end(post)
                self._start_has_blocked = True
        stalled = (call for post in posts if post.worker for call in post.worker.progress.stalled)
        return not (self._start_has_blocked or any(call.in_kernel for call in stalled))
