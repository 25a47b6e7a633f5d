"""What the GPU tests share."""

import time
from pathlib import Path

from rig.exporter import PREFIX

QUICK = "--collect.interval=100ms"
ALL_UP = {str(index): 1 for index in range(8)}
# What a GPU that is down may still have: who it is, why it is down, and its Xids.
_NOT_READINGS = ("gpu_up", "gpu_error", "gpu_info", "gpu_last_refresh", "gpu_xid_")


def up(scrape):
    return scrape.by("gpu", "gpu_up")


def all_up(scrape):
    return up(scrape) == ALL_UP


def reason(scrape, name="nvml_error", **labels):
    return next(iter(scrape.by("reason", name, **labels)), None)


def restarts(scrape):
    return sum(scrape.by("reason", "nvml_worker_restarts_total").values())


def readings_of(scrape, gpu_uuid):
    return [
        line
        for line in scrape.text.splitlines()
        if gpu_uuid in line and not line.removeprefix(PREFIX).startswith(_NOT_READINGS)
    ]


def started(serve, node, *flags):
    """An exporter whose GPUs have all been read."""
    exporter = serve(*flags, standin=node)
    exporter.scrape_until(
        lambda scrape: (
            set(up(scrape).values()) == {1} and len(up(scrape)) == scrape.value("nvml_gpus")
        )
    )
    return exporter


def within(seconds, exporter, condition, always=lambda _: True):
    """The first scrape that meets `condition`. Each one on the way must meet `always`.

    The limit is held against the time of the snapshot, so a slow test cannot miss it.
    """
    since = time.time()
    broken = []

    def met(scrape):
        if not always(scrape):
            broken.append(scrape)
        late = scrape.value("last_refresh_timestamp_seconds") - since > seconds
        if late and not condition(scrape):
            broken.append(scrape)
        return broken or condition(scrape)

    scrape = exporter.scrape_until(met, timeout=seconds + 60)
    assert not broken, (time.time() - since, up(scrape), reason(scrape), restarts(scrape))
    return scrape


def throughout(seconds, exporter, condition):
    end = time.time() + seconds
    return within(
        seconds + 30,
        exporter,
        lambda scrape: scrape.value("last_refresh_timestamp_seconds") > end,
        always=condition,
    )


def others_current(index):
    """A condition: every GPU but this one is up, and has answered lately."""

    def condition(scrape):
        now = scrape.value("last_refresh_timestamp_seconds")
        times, states = scrape.by("gpu", "gpu_last_refresh_timestamp_seconds"), up(scrape)
        others = ALL_UP.keys() - {str(index)}
        return all(states.get(each) == 1 and now - times[each] < 4 for each in others)

    return condition


def threads(pid):
    return len(list(Path(f"/proc/{pid}/task").iterdir()))
