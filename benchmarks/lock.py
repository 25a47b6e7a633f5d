"""How long each exporter holds the driver's lock, which a running CUDA job also needs.

Every call to a GPU takes the stand-in's read-write lock for an assumed time. The process lists
take it for writing, which holds up the calls of all other programs. Nobody has measured what a
batch of fields costs a real driver, so it is counted both as one call and as one for each field.

A call for PCIe throughput samples for 20 ms, and the stand-in keeps the lock meanwhile. A real
driver may not, so that time is left out, which favours the peer: it makes 16 such calls a second.
"""

from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks.node import running, ticks
from benchmarks.results import Heading, Row, ratio

RUNS = 3
SECONDS = 25
SAMPLING_US = 20_000
DRIVER = ("lock = read-write", "latency_us = 200")


def rows() -> Iterator[Row]:
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(running(*DRIVER, f"latency_per_field = {per_field}", peer=peer))
            for per_field in (0, 1)
            for peer in (False, True)
        ]
        for node in nodes:
            node.seconds_to_first_reading()
        for node in nodes:
            node.standin.calls(reset=True)
        for tick in ticks(1 / len(nodes), SECONDS):
            nodes[tick % len(nodes)].scrape()
        ours, peer, ours_by_field, peer_by_field = (node.standin.calls() for node in nodes)

    for counts in (ours, peer, ours_by_field, peer_by_field):
        counts["lock_us"] -= SAMPLING_US * counts.get("nvmlDeviceGetPcieThroughput", 0)

    def held(measure: str, counter: str, *both: dict[str, int]) -> Row:
        one, other = (counts[counter] / 1000 / SECONDS for counts in both)
        return ratio(measure, "ms", one, other)

    yield Heading("The driver's lock, with calls of 0.2 ms", "gpuvitals", "nvitop-exporter")
    yield held("Held in each second", "lock_us", ours, peer)
    yield held("… for writing", "write_lock_us", ours, peer)
    yield held(
        "Held if each field costs as much as a call", "lock_us", ours_by_field, peer_by_field
    )
