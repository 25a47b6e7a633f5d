"""What a rank's stack says, on real threads."""

import os
import socket
import threading
import time

import pytest

from gpuvitals.client.ranks import places
from gpuvitals.client.stacks import frames
from gpuvitals.segment import rank
from rig.waiting import wait_for


class Work:
    def __init__(self):
        self.flag, self.lock, self.ends = [False], threading.Lock(), socket.socketpair()
        self.lock.acquire()
        self.item = self.lock.acquire

    def is_completed(self):
        return self.flag[0]

    def finish(self):
        self.flag[0] = True
        self.lock.release()
        self.ends[1].close()


def reads_the_loss(work):
    work.item()


def synchronize(work):
    work.lock.acquire()


def backward(work):
    gradient_hook(work)


def gradient_hook(work):
    work.lock.acquire()


def asks_until_done(work):
    while not work.is_completed():
        os.path.exists("/nowhere")


def watches_shared_memory(work):
    while not work.flag[0]:
        time.sleep(0)


def counts(work):
    total = 0
    while not work.flag[0]:
        total += 1


def computes_for_a_time(work):
    while time.monotonic() and not work.flag[0]:
        pass


def downloads(work):
    work.ends[0].recv(1)


@pytest.mark.parametrize(
    ("function", "call", "where"),
    [
        (reads_the_loss, rank.WAITING, "reads_the_loss"),
        (synchronize, rank.WAITING, "synchronize"),
        (backward, rank.OTHER, "gradient_hook"),
        (asks_until_done, rank.POLLING, "asks_until_done"),
        (watches_shared_memory, rank.POLLING, "watches_shared_memory"),
        (counts, rank.OTHER, "counts"),
        (computes_for_a_time, rank.OTHER, "computes_for_a_time"),
        (downloads, rank.IO, "downloads"),
    ],
)
def test_the_kind_of_call(function, call, where):
    work = Work()
    thread = threading.Thread(target=function, args=[work])
    thread.start()

    def look():
        time.sleep(0.001)
        return places.of(frames.of_threads([thread.ident])[thread.ident])

    try:
        wait_for(lambda: (place := look()).site.function == where and place.call == call, 10)
        seen = [look() for _ in range(10)]
    finally:
        work.finish()
        thread.join()
        work.ends[0].close()
    assert {place.call for place in seen} == {call}
    if call != rank.OTHER:
        assert len({place.key for place in seen}) == 1, "a wait would pass for a sign of work"
