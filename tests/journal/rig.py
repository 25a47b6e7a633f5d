"""A node on a clock of its own, with the real Xid source, diagnosis and journal."""

from dataclasses import replace

from gpuvitals.catalog import driver, gpu, health, host
from gpuvitals.diagnosis.node import NodeDiagnosis
from gpuvitals.sources.ack import Ack
from gpuvitals.sources.journal import reading
from gpuvitals.sources.journal.recorder import Recorder
from gpuvitals.sources.journal.source import export
from gpuvitals.sources.journal.tables import Filter
from gpuvitals.sources.xid import XidSource
from rig.standin import uuid
from tests.host.node import Node, gpu_draft

MINUTE, HOUR, DAY = 60, 3600, 86400
START = 1_790_000_000.0


def card(index):
    return str(index), uuid(index)


class JournalNode:
    def __init__(self, folder, **settings):
        self.host = Node(folder)
        self.host.kmsg.touch()
        self.settings = self.host.settings(**settings)
        self.time, self.processes, self.down, self.missing = START, (), set(), set()
        self.clock_error = 0
        self.series = {health.ECC_ERRORS: {}, gpu.TEMPERATURE: {}}
        self.change_report = lambda report: report
        self._boots = 0
        self.start()
        self.run(20)

    def start(self):
        """Without `stop` before it, this is a start after a kill."""
        self.xids = XidSource(self.settings)
        self.diagnosis = NodeDiagnosis(self.settings)
        self.recorder = Recorder(self.settings)
        self.store = self.recorder.store
        self.recorder.start(self.time + self.clock_error)

    def reboot(self, seconds=10 * MINUTE):
        self._boots += 1
        self.host.boot(f"boot-{self._boots}")
        self.host.kmsg.write_text("")
        self.time += seconds
        self.start()

    def set(self, metric, index, *labels_and_value):
        *labels, value = labels_and_value
        self.series.setdefault(metric, {})[*card(index), *labels] = value

    def uncorrected(self, index, errors):
        self.set(health.ECC_ERRORS, index, "uncorrected", errors)

    def log_xid(self, index, code, details="pid=4001, name=python, details"):
        self._boots += 1
        line = f"NVRM: Xid (PCI:0000:1{index}:00): {code}, {details}"
        with self.host.kmsg.open("a") as log:
            log.write(f"4,{self._boots},1,-;{line}\n")
        return line

    def run(self, seconds=3, step=3):
        for _ in range(round(seconds / step)):
            self.time += step
            self.look()

    def look(self, ack=None):
        draft = gpu_draft(
            timestamp=self.time + self.clock_error, monotonic=self.time - START + 1000, ack=ack
        )
        draft.set(driver.NVML_UP, (), 1)
        for metric, family in self.series.items():
            draft.series[metric] = {
                k: v for k, v in family.items() if k[0] not in map(str, self.down)
            }
        for index in self.down:
            draft.set(gpu.UP, card(index), 0)
            draft.set(gpu.ERROR, (*card(index), "lost"), 1)
        for index in self.missing:
            for metric in draft.series.keys() - {driver.NVML_UP}:
                draft.series[metric] = {
                    k: v for k, v in draft.series[metric].items() if k[1] != uuid(index)
                }
            draft.set(host.EXPECTED_GPUS, (), 2)
            draft.set(host.MISSING_GPU, (f"0000:1{index}:00", uuid(index), "not_listed"), 1)
        draft.processes = self.processes
        self.xids.read(draft)
        summary = self.recorder.summary
        export(summary, summary.trouble, draft, self.diagnosis)
        self.now = draft.finish()
        self.diagnosis.add(self.now)
        self.report = self.change_report(self.diagnosis.report(self.now))
        self.recorder.record(self.now, self.report, ack)

    def ack(self, **options):
        self.time += 1
        self.look(Ack(**options))

    def add_findings(self, *findings, pipelines=()):
        self.change_report = lambda report: replace(
            report, findings=(*report.findings, *findings), pipelines=pipelines
        )

    def incidents(self, alert=None, **wanted):
        """The oldest first."""
        wanted = Filter(limit=1000, alert=alert, with_evidence=True, **wanted)
        found = []
        while True:
            page = reading.page(self.store, wanted)
            found += page["incidents"]
            if page["next"] is None:
                return found[::-1]
            wanted = replace(wanted, before=page["next"])

    def history(self, index):
        return reading.gpu_history(self.store, uuid(index))["history"]

    def faults(self, index):
        return self.recorder.summary.recent_faults[uuid(index)]
