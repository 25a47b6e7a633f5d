"""An hour of two model nodes, from real scrapes of the demo, and their copies."""

import itertools
import time
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.fleet.series import HISTORY_SECONDS, SCRAPE_SECONDS, Series
from rig.demo import start_demo

SCENARIOS = {
    "healthy": ["healthy"],
    "faulty": [
        "thermal",
        "ecc",
        "fragmentation",
        "hang",
        "pcie",
        "nvlink",
        "xid",
        "gpu-missing",
        "nvswitch",
        "infiniband",
    ],
}
FAULTY_EVERY = 20
NODES_PER_JOB = 4
RANKS_PER_NODE = 4
NAMESPACES = 51
_SCRAPES = 21


def record(folder: Path, model: str, scrapes: int = _SCRAPES) -> list[str]:
    """Scrapes of the demo, a second apart."""
    flags = [f"--scenario={name}" for name in SCENARIOS[model]]
    with start_demo(folder, *flags) as demo:
        demo.scrape_until(lambda scrape: len(scrape.samples("pipeline_items_total")) > 0)
        time.sleep(scrapes / 2)  # the faults take hold
        if "hang" in SCENARIOS[model]:
            demo.scrape_until(lambda scrape: len(scrape.samples("rank_stalled")) == RANKS_PER_NODE)
        texts = []
        for _ in range(scrapes):
            texts.append(demo.scrape().text)
            time.sleep(1)
    return texts


def stretch(model: str, texts: list[str], end: int) -> list[Series]:
    """The last scrape's series for an hour: gauges repeat their values, counters their rates."""
    scrapes = [_parse(text) for text in texts]
    moments = range(end - HISTORY_SECONDS, end + 1, SCRAPE_SECONDS)
    target = {"job": "gpuvitals", "instance": model}
    found = [Series({"__name__": "up"} | target, [(moment, 1.0) for moment in moments])]
    for key, (rises, _) in scrapes[-1].items():
        seen = [scrape[key][1] for scrape in scrapes if key in scrape]
        values = itertools.cycle(seen)
        if rises:
            steps = [SCRAPE_SECONDS * max(0, b - a) for a, b in itertools.pairwise(seen)]
            values = itertools.accumulate(itertools.cycle(steps or [0]), initial=seen[0])
        labels = dict(key) | target
        if "simulated" in labels:  # some rules skip simulated nodes
            labels["simulated"] = "false"
        if "rank_job" in labels:  # a job is hung only if all its ranks are
            labels["rank_job"] += f"-{model}"
        found.append(Series(labels, list(zip(moments, values, strict=False))))
    return found


def _parse(text: str) -> dict[frozenset[tuple[str, str]], tuple[bool, float]]:
    return {
        frozenset(
            pair for pair in (sample.labels | {"__name__": sample.name}).items() if pair[1]
        ): (family.type in ("counter", "histogram"), sample.value)
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def model_of(node: int) -> str:
    return "faulty" if node % FAULTY_EVERY == 1 else "healthy"


def labels_on(node: int, labels: dict[str, str]) -> dict[str, str]:
    """A model's labels for one node: its own GPUs, and its job's own pipelines."""
    copy = labels | {"instance": f"node-{node:05}"}
    for name in ("uuid", "mig_uuid"):
        if name in copy:
            copy[name] = f"{copy[name][:4]}{node:05}{copy[name][9:]}"
    for name in ("pipeline", "slurm_job"):
        if name in copy:
            copy[name] += f"{node // NODES_PER_JOB:04}"
    if "slurm_job" in copy and node // NODES_PER_JOB % 2:  # half of the jobs run as pods
        copy.pop("user", None)
        copy["workload_namespace"] = f"team-{node // NODES_PER_JOB % NAMESPACES}"
        copy["workload_pod"] = f"pod-{copy.pop('slurm_job')}"
    if "rank" in copy:
        copy["rank"] = str(int(copy["rank"]) + node % NODES_PER_JOB * RANKS_PER_NODE)
    return copy
