"""Real applications that run code on request, and the exporter's source to read them with."""

import json
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from gpuvitals.catalog import METRICS
from gpuvitals.catalog.metric import PREFIX
from gpuvitals.settings import Settings
from gpuvitals.sources.pipelines import PipelineSource
from gpuvitals.sources.source import Draft
from rig.processes import Process
from rig.waiting import wait_for

_START = """
import gpuvitals, os, queue, sys, threading, time

def background(function, *args):
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread

def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(200))
"""
NO_ITEM_RING = """
from gpuvitals.client.slow_items.ring import Ring
Ring.write = lambda *_: None
"""
"""For tests of a segment's size. The ring grows with the time that they take, to its own limit."""
_LOOP = """
if __name__ == "__main__":
    import json as _json
    for _line in sys.stdin:
        _mode, _code = _json.loads(_line)
        _result = eval(compile(_code, "<test>", _mode))
        print(_json.dumps(_result), flush=True)
"""


class App(Process):
    """A Python program. `script` is its top level, which spawned children run again."""

    def __init__(self, folder, segments, script="", env=None, program="app.py", prefix=()):
        folder.mkdir(parents=True)
        path = folder / program
        path.write_text(_START + textwrap.dedent(script) + _LOOP)
        super().__init__(
            [*prefix, sys.executable, path],
            folder / "app.log",
            {"GPUVITALS_DIR": segments} | (env or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.run("pass")

    def run(self, code):
        self._ask("exec", textwrap.dedent(code))

    def get(self, expression):
        return self._ask("eval", expression)

    def finish(self):
        self.popen.stdin.close()
        assert self.popen.wait(60) == 0, self.log

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def stop(self):
        self.kill()
        self.popen.stdout.close()
        self.popen.stdin.close()

    @property
    def warnings(self):
        return [line for line in self.log.splitlines() if line.startswith("gpuvitals:")]

    def _ask(self, mode, code):
        print(json.dumps([mode, code]), file=self.popen.stdin, flush=True)
        answer = self.popen.stdout.readline()
        assert answer, f"exit status {self.popen.wait()}:\n{self.log}"
        return json.loads(answer)


class View:
    """A snapshot, asked by the metrics' short names."""

    def __init__(self, snapshot):
        self.snapshot = snapshot

    def rows(self, name, **labels):
        metric = METRICS[PREFIX + name]
        family = self.snapshot.histograms.get(metric) or self.snapshot.family(metric)
        named = ((dict(zip(metric.labels, key, strict=True)), v) for key, v in family.items())
        return [(row, value) for row, value in named if labels.items() <= row.items()]

    def value(self, name, **labels):
        found = self.rows(name, **labels)
        assert len(found) <= 1, found
        return found[0][1] if found else None

    def by(self, label, name, **labels):
        return {row[label]: value for row, value in self.rows(name, **labels)}

    def counters(self):
        return {
            (metric.name, labels): value
            for metric, family in self.snapshot.series.items()
            if metric.kind == "counter"
            for labels, value in family.items()
        }


class Node:
    """The exporter's source, refreshed on request. Every refresh checks that no total fell."""

    def __init__(self, folder, read_only=False, **settings):
        self.segments = Path(folder, "segments")
        self.state = Path(folder, "state")
        self.settings = Settings(pipeline_dir=self.segments, state_dir=self.state, **settings)
        self.source = PipelineSource(self.settings, read_only)
        self._counters = {}

    def read(self, later=0.0):
        """`later` is how many seconds the exporter's clock is ahead."""
        draft = Draft(monotonic=time.monotonic() + later)
        self.source.read(draft)
        view = View(draft.finish())
        before, self._counters = self._counters, view.counters()
        fallen = {k: (before[k], v) for k, v in self._counters.items() if v < before.get(k, 0)}
        if fallen:
            raise RuntimeError(f"totals fell: {fallen}")
        return view

    def until(self, condition, timeout=60):
        def satisfying():
            view = self.read()
            return view if condition(view) else None

        return wait_for(satisfying, timeout, 0.05, "the segments to show it")

    def restart(self, exact=True):
        """After `close`, or `crash`."""
        self.source = PipelineSource(self.settings)
        if not exact:
            self._counters = {}

    def crash(self):
        """Lets go of the folder and saves nothing, as a killed process does."""
        self.source._folder_lock.close()

    def close(self):
        self.source.close()

    def files(self):
        return sorted(self.segments.glob("*.seg"))
