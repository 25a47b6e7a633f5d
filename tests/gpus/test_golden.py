"""Whole scrapes of each kind of GPU. `UPDATE_GOLDEN=1 pytest` rewrites them."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from gpuvitals.catalog import TOPICS
from rig import tools
from tests.gpus.watching import started

GOLDEN = Path(__file__).with_name("golden")
OURS = {metric.name for topic in ("gpu", "health", "driver") for metric in TOPICS[topic]}
RUNNING = re.compile(r"(timestamp_seconds|busy_seconds|energy_joules|_bytes_total|_calls_total)")
TWO_LINKS = "gpus = 1", "gpu.*.nvlinks = 2"
R470 = "driver_version = 470.256.02", "nvml_version = 11.470.256.02", "cuda_version = 11040"
NODES = {
    "h100": ("h100x8", *TWO_LINKS),
    "r470": ("h100x8", *TWO_LINKS, *R470),
    "geforce": ("rtx4080",),
    "mig": ("h100-mig",),
    "unified-memory": ("unified-memory",),
}


def steady_lines(text):
    for line in text.splitlines():
        series, _, value = line.rpartition(" ")
        if (name := series.partition("{")[0]) in OURS:
            series = re.sub(r'gpu="0",uuid="[^"]+",?', "", series).replace("{}", "")
            yield f"{series} {'...' if RUNNING.search(name) else value.removesuffix('.0')}\n"


@pytest.mark.parametrize("name", NODES)
def test_the_scrape_is_the_golden_one(serve, standin, name):
    exporter = started(serve, standin(*NODES[name], old=name == "r470"))
    text = exporter.scrape().text
    actual = "".join(sorted(steady_lines(text)))
    if os.environ.get("UPDATE_GOLDEN"):
        (GOLDEN / f"{name}.txt").write_text(actual)
    assert actual == (GOLDEN / f"{name}.txt").read_text()
    subprocess.run([tools.promtool(3), "check", "metrics"], input=text, text=True, check=True)
