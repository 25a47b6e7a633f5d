"""Starts the jobs of jobs.py, and reads their verdicts."""

import sys
from pathlib import Path

from rig.processes import process_tree
from rig.repository import ROOT
from rig.waiting import wait_for


def running(exporter, *jobs, **env):
    env |= {"GPUVITALS_DIR": exporter.pipeline_dir, "PYTHONPATH": ROOT}
    command = [sys.executable, "-P", Path(__file__).with_name("jobs.py"), *jobs]
    return process_tree(command, exporter.pipeline_dir.parent / f"{jobs[0]}.log", env)


def verdict_until(exporter, pipeline, condition, timeout=60):
    """The pipeline's only verdict, and its findings."""

    def satisfying():
        report = exporter.json("/api/v1/diagnosis")
        verdicts = [each for each in report["pipelines"] if each["pipeline"] == pipeline]
        assert len(verdicts) == 1, verdicts
        assert condition(verdicts[0]), verdicts[0]["summary"]
        about = [each for each in report["findings"] if each["labels"].get("pipeline") == pipeline]
        return verdicts[0], about

    return wait_for(satisfying, timeout, 1)
