"""A written history of distributed jobs, with what the shipped rules make of it."""

import json
from contextlib import contextmanager
from functools import partial
from urllib.parse import urlencode

from benchmarks.fleet.series import Series, write_request
from gpuvitals.catalog.alerts.ranks import JOB_HUNG, JOB_RANK_SLOW
from rig.processes import fetch
from rig.prometheus import Prometheus
from tests.alerts import shipped

STEP, STALL = 60, 300
"""The seconds between samples, and for which the stalled jobs have stood still at the end."""
WAITS = {"state": "waiting", "stack": "aaaa", "function": "train", "file": "train.py", "line": "88"}
WAITS |= {"calls": "torch.distributed.all_reduce"}
LOGS = {"state": "other", "stack": "bbbb", "function": "log_metrics", "file": "log.py", "line": "7"}
SAVES = {"state": "io", "stack": "cccc", "function": "save", "file": "ckpt.py", "line": "31"}
ENDED = {"state": "ended", "stack": "ended"}


class Jobs:
    """Times are seconds from the end, and so negative."""

    def __init__(self, end, length):
        self.end, self.length, self.series = end, length, []

    def add(self, name, value, /, *, since=None, until=0, **labels):
        name = name if name == "ALERTS" else f"gpuvitals_{name}"
        times = range(-self.length if since is None else since, until + 1, STEP)
        samples = [(self.end + t, value(t) if callable(value) else value) for t in times]
        self.series.append(Series({"__name__": name, "job": "gpuvitals"} | labels, samples))

    def job(self, name, size, odd=None, *, per_node=8, **usual):
        """`usual` is the arguments of `rank`, and `odd` has some ranks' own, by their numbers."""
        for number in range(size):
            node = f"{name}-{number // per_node:03}"
            labels = {"instance": node, "owner": "ada", "pipeline": "llm", "rank_job": name}
            labels["variant"] = "default"
            traits = usual | (odd or {}).get(number, {})
            if number % per_node == 0:
                self.add("rank_job_size", size, until=traits.get("until", 0), **labels)
            card = {"gpu": str(number % per_node), "uuid": f"GPU-{name}-{number}"}
            self.rank(labels | {"rank": str(number)}, card, **traits)

    def rank(
        self, labels, card, *, sync=0.5, data=0.02, pace=0.5, place=None, busy=1, until=0, **odd
    ):
        add = partial(self.add, until=until, **labels)
        stop = -STALL if place else 0
        jitter = int(labels["rank"]) * 37 % 100 / 5000

        def counter(rate, stalled_rate=0):
            return lambda t: rate * (min(t, stop) + self.length) + stalled_rate * max(t - stop, 0)

        def progress(t):
            return self.end + min(t, stop) - 1

        add("rank_info", 1, **card)
        add("rank_steps_total", counter(pace))
        add("rank_step_seconds_total", counter(1 - data))
        add("rank_data_wait_seconds_total", counter(data))
        add("rank_sampled_seconds_total", counter(1, 1))
        waits = bool(place) and place["state"] == "waiting"
        add("rank_sync_wait_seconds_total", counter(sync + jitter, waits))
        add("rank_last_progress_timestamp_seconds", progress)
        work = (lambda t: self.end + t) if odd.get("works") else progress
        add("rank_last_work_timestamp_seconds", work)
        if place is not ENDED:
            add("rank_pid", 100_000 + int(labels["rank"]))
        if place and not until:
            add("rank_stalled", busy, since=stop + STEP, **place)
            add("rank_collectives_total", 5000 - odd.get("behind", 0), since=stop)
        if "cause" in odd:
            add("rank_slow_ratio", 0.4, cause=odd["cause"])
        gpu = partial(self.add, until=until, instance=labels["instance"], **card)
        gpu("gpu_clock_hertz", odd.get("clock", 1980e6), clock="sm")
        if "fault" in odd:
            gpu("ALERTS", 1, alertname=odd["fault"], alertstate="firing", severity="critical")
            gpu("gpu_xid_last_timestamp_seconds", self.end - 60, xid="79")


def _write_jobs(jobs):
    jobs.job("slow", 1024, {777: {"sync": 0.1, "data": 0.42}, 5: {"sync": 0.47}})
    # The rarest stack is not that of the rank which is behind.
    hung = {
        613: {"place": LOGS, "behind": 1, "fault": "GpuXidCritical"},
        614: {"place": LOGS},
        9: {"place": WAITS | {"stack": "dddd", "line": "95"}},
    }
    jobs.job("hung", 1024, hung, place=WAITS)
    small = partial(jobs.job, size=4, per_node=2)
    small("even")
    small("clock", odd={3: {"cause": "gpu_clock", "clock": 800e6}})
    small("unexplained", odd={1: {"sync": 0.4}})
    small("starved", data=0.7, sync=0.1)
    small("apart", odd={0: {"pace": 0.1}})
    small("short", odd={n: {"until": -360} for n in (2, 3)})
    small("saving", odd={0: {"place": SAVES, "works": True}}, place=WAITS)
    small("reading", odd={1: {"place": SAVES}}, place=WAITS)
    small("alike", place=WAITS)
    small("fabric", odd={3: {"place": LOGS}}, place=WAITS)
    firing = {"alertname": "GpuFabricUnhealthy", "alertstate": "firing", "severity": "critical"}
    jobs.add("ALERTS", 1, instance="fabric-001", **firing)
    small("lost", size=6, odd={n: {"until": -360} for n in (4, 5)}, place=WAITS)
    small("partly", odd={2: {"place": LOGS}})
    small("idle", place=WAITS, busy=0)
    small("over", place=ENDED, busy=0)


def write(prometheus, series):
    if series:
        headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "snappy"}
        body = write_request((one.labels, one) for one in series)
        reply = fetch(f"{prometheus.url}/api/v1/write", headers, body)
        assert reply.status == 204, reply.text


def evaluate(prometheus, rule, moment):
    """What a rule writes. An alert fires without its wait."""
    added = {"__name__": rule.get("record", "ALERTS")}
    if "alert" in rule:
        added |= {"alertname": rule["alert"], "alertstate": "firing"}
        added["severity"] = rule["labels"]["severity"]
    question = urlencode({"query": rule["expr"], "time": moment}).encode()
    rows = json.loads(fetch(f"{prometheus.url}/api/v1/query", data=question).body)["data"]
    return [
        Series(row["metric"] | added, [(moment, float(row["value"][1]))]) for row in rows["result"]
    ]


def _evaluate_rules(prometheus, moment):
    """Each rule of the ranks once, in order."""
    alerts = JOB_HUNG.name, JOB_RANK_SLOW.name
    for rule in shipped.RULES:
        if rule.get("record", "").startswith("rank:") or rule.get("alert") in alerts:
            write(prometheus, evaluate(prometheus, rule, moment))


@contextmanager
def serve(folder, end, length=420):
    """The rules' results begin a second after `end`: at `end`, it is as if they were not loaded."""
    jobs = Jobs(end, length)
    _write_jobs(jobs)
    flags = ["--web.enable-remote-write-receiver", "--storage.tsdb.retention.time=100y"]
    with Prometheus(folder, {}, flags=flags) as prometheus:
        for start in range(0, len(jobs.series), 4000):
            write(prometheus, jobs.series[start : start + 4000])
        _evaluate_rules(prometheus, end + 1)
        yield prometheus
