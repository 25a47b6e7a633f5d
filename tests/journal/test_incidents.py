"""When an incident opens and ends, and what is kept with it."""

from dataclasses import replace

import pytest

from gpuvitals.catalog import allocators, gpu, health, workloads
from gpuvitals.catalog.labels import PoolLabels, WorkloadLabels
from gpuvitals.snapshot import GpuProcess
from gpuvitals.sources.journal.tracker import MOST_SOFTWARE_INCIDENTS
from gpuvitals.sources.source import XidEvent
from rig.standin import uuid
from tests.journal.rig import HOUR, MINUTE, JournalNode
from tests.journal.software import late, verdict


def test_a_healthy_node_has_none(node):
    node.run(60)
    assert node.incidents() == []


def test_one_is_kept_from_its_opening_to_its_end(node):
    node.uncorrected(1, 2)
    node.run()
    opened = node.time
    (incident,) = node.incidents()
    assert {key: incident[key] for key in ("alert", "severity", "uuid", "started", "ended")} == {
        "alert": "GpuEccUncorrected",
        "severity": "critical",
        "uuid": uuid(1),
        "started": opened,
        "ended": None,
    }
    node.run(30)
    node.uncorrected(1, 0)
    node.run()
    (incident,) = node.incidents()
    assert (incident["last_seen"], incident["ended"]) == (opened + 30, opened + 33)
    assert incident["summary"] == "GPU 1 has had 2 uncorrected ECC errors since its last reset."


@pytest.mark.parametrize(("quiet", "times"), [(14 * MINUTE, [3]), (17 * MINUTE, [1, 1, 1])])
@pytest.mark.parametrize("restart", [False, True])
def test_a_finding_that_flaps_is_one_incident(node, quiet, times, restart):
    for _ in range(3):
        node.add_findings(late())
        node.run()
        node.add_findings()
        node.run()
        if restart:
            node.start()
        node.run(quiet, step=MINUTE)
    assert [each["times"] for each in node.incidents()] == times


def test_it_takes_the_worst_severity_and_follows_a_job_whose_suspect_changes(node):
    def hung(severity, rank):
        labels = {**late().labels, "rank_job": "7", "rank": str(rank), "uuid": uuid(rank)}
        return replace(late(), alert="JobHung", severity=severity, labels=labels, uuid=uuid(rank))

    for finding in hung("warning", 0), hung("critical", 1), hung("warning", 0):
        node.add_findings(finding)
        node.run()
    (incident,) = node.incidents()
    assert (incident["severity"], incident["labels"]["rank"]) == ("critical", "1")


def test_it_has_the_minutes_before_and_who_was_there_though_the_fault_killed_them(node):
    node.processes = (GpuProcess(uuid(1), 4001, 2**30, 0.9, "", "train.py", "alice"),)
    node.set(workloads.WORKLOAD_INFO, 1, *WorkloadLabels(slurm_job="4103", user="alice"), 1)
    node.set(gpu.THROTTLED, 1, "sw_power_cap", 1)
    for celsius in range(200):
        node.set(gpu.TEMPERATURE, 1, celsius / 4)
        node.run()
    node.processes = ()
    del node.series[workloads.WORKLOAD_INFO]
    node.log_xid(0, 43)
    line = node.log_xid(1, 79, "pid='<unknown>', name=<unknown>, GPU has fallen off the bus.")
    node.down = {1}
    node.run()

    for incident in node.incidents("GpuDown") + node.incidents("GpuXidCritical"):
        evidence = incident["evidence"]
        (device,) = evidence["gpus"]
        assert [each["text"] for each in evidence["xid_lines"]] == [line]
        assert device["graphs"]["temperature_celsius"][-3:] == [49.5, 49.75, None]
        assert device["times"][-1] - device["times"][0] == 300
        assert [(p["pid"], p["user"], p["last_seen"]) for p in device["processes"]] == [
            (4001, "alice", node.time - 3)
        ]
        assert device["workloads"] == [{"slurm_job": "4103", "user": "alice"}]
        assert device["throttled"] == ["sw_power_cap"]
    # "3 s ago" would be untrue by the time that anyone reads it.
    assert incident["summary"] == "GPU 1 had Xid 79 (Fallen off the bus)."
    assert len(node.incidents()) == 2


def test_a_line_that_comes_after_nvmls_event_is_added(node):
    read = node.xids.read

    def with_event(draft):
        draft.xid_events = (XidEvent(uuid(1), 48, draft.monotonic),)
        read(draft)

    node.xids.read = with_event
    node.run()
    node.xids.read = read
    line = node.log_xid(1, 48)
    node.run()
    (incident,) = node.incidents()
    assert [each["text"] for each in incident["evidence"]["xid_lines"]] == [line]
    assert [each["lines"] for each in node.history(1)["xids"]] == [[line]]


def test_a_flood_of_an_applications_xids_does_not_push_out_the_faults_line(node):
    line = node.log_xid(1, 48)
    for _ in range(500):
        node.log_xid(1, 13)
    node.run()
    (incident,) = node.incidents("GpuXidCritical")
    assert incident["evidence"]["xid_lines"][0]["text"] == line


def test_without_the_processes_collector_a_line_names_no_program(workdir):
    node = JournalNode(workdir, collectors=frozenset({"xid", "ecc"}))
    node.log_xid(1, 48, "pid=7, name=secret, An uncorrectable error")
    node.run()
    (line,) = node.incidents()[0]["evidence"]["xid_lines"]
    assert line["text"].endswith("48, pid=7, name=(withheld), An uncorrectable error")


def test_the_verdict_that_explains_most_is_kept_when_the_job_has_ended(node):
    others = verdict(pipeline="other")
    for state, step in ("unknown", "Wait."), ("bottleneck", "Add workers."), ("clear", "Look."):
        node.add_findings(late(next_step=step), pipelines=(others, verdict(state)))
        node.run()
        node.start()
    node.add_findings(pipelines=(verdict("idle"),))
    node.run(15)
    (incident,) = node.incidents()
    (kept,) = incident["evidence"]["pipelines"]
    assert (kept["pipeline"], kept["code"][0]["function"]) == ("thumbnails", "shrink")
    assert incident["next_step"] == "Add workers."
    assert [each["uuid"] for each in incident["evidence"]["gpus"]] == [uuid(1)]
    assert incident["ended"]


def test_a_gpus_fault_has_the_last_verdict_of_the_job_that_it_ended(node):
    node.add_findings(pipelines=(verdict(stages=1000),))
    node.run()
    node.add_findings(pipelines=(verdict("idle"),))
    node.uncorrected(0, 1)
    node.uncorrected(1, 1)
    node.run()
    unused, used = (each["evidence"]["pipelines"] for each in node.incidents())
    assert (unused, used[0]["bottleneck"], len(used[0]["stages"])) == ([], "resize", 32)


def test_a_job_that_comes_to_the_gpu_later_is_no_evidence(node):
    node.add_findings(pipelines=(verdict("clear", "victim"),))
    node.uncorrected(1, 1)
    node.run()
    node.add_findings(pipelines=(verdict(pipeline="stranger"),))
    node.run(HOUR, step=MINUTE)
    (incident,) = node.incidents()
    assert [each["pipeline"] for each in incident["evidence"]["pipelines"]] == ["victim"]


def test_a_job_that_is_late_for_another_reason_after_a_fix_has_both_verdicts(node):
    for function in "first", "second":
        node.add_findings(late(next_step=function), pipelines=(verdict(function=function),))
        node.run(5 * MINUTE, step=MINUTE)
    (incident,) = node.incidents()
    kept = [each["code"][0]["function"] for each in incident["evidence"]["pipelines"]]
    assert (kept, incident["next_step"]) == (["second", "first"], "second")


def test_an_xid_from_before_the_start_blames_nobody_who_is_here_now(node):
    line = node.log_xid(1, 48)
    node.processes = (GpuProcess(uuid(1), 7, 1, 1.0, "", "innocent.py", "bob"),)
    node.start()
    node.run()
    evidence = node.incidents()[0]["evidence"]
    assert (evidence["watched"], evidence["gpus"]) == (False, [])
    assert [each["text"] for each in evidence["xid_lines"]] == [line]


def test_running_out_of_memory_keeps_the_pool_as_it_was_before_its_program_died(node):
    pool = PoolLabels("alice", "train.py", "pytorch", uuid(1), "")
    node.series[allocators.RESERVED] = {pool: 2**35}
    node.series[allocators.LARGEST_BLOCK] = {pool: 2**20}
    node.run()
    node.series |= {
        allocators.RESERVED: {},
        allocators.LARGEST_BLOCK: {},
        allocators.OOMS: {pool: 1},
    }
    node.run()
    (kept,) = node.incidents("GpuOutOfMemory")[0]["evidence"]["gpus"][0]["pools"]
    assert (kept["reserved_bytes"], kept["largest_block_bytes"]) == (2**35, 2**20)


def test_one_that_is_open_stays_among_the_latest(node):
    node.set(health.ROW_REMAP_FAILED, 0, 1)
    for _ in range(12):
        node.log_xid(1, 48)
        node.run()
        node.ack()
    assert "GpuRowRemapFailed" in [each.alert for each in node.report.incidents]


def test_a_state_that_outlasts_restarts_and_reboots_is_one_incident(node):
    node.set(health.ROW_REMAP_FAILED, 1, 1)
    node.run()
    node.start()
    node.run(30)
    node.reboot(5 * HOUR)
    node.run(30)
    assert [(each["ended"], each["times"]) for each in node.incidents()] == [(None, 1)]


def test_an_end_that_nobody_watched_is_not_dated_as_if_it_had_been(node):
    node.down = {1}
    node.run(2 * MINUTE, step=10)
    killed = node.time
    node.down = set()
    node.reboot(5 * HOUR)
    node.run(15)
    (incident,) = node.incidents()
    assert killed - MINUTE <= incident["last_seen"] <= killed
    assert incident["ended"] > killed + 5 * HOUR


def test_what_cannot_be_seen_has_not_ended_but_other_gpus_incidents_do(node):
    for index in 0, 1:
        node.set(health.ROW_REMAP_PENDING, index, 1)
    node.run()
    node.down = {1}
    node.set(health.ROW_REMAP_PENDING, 0, 0)
    node.start()  # which forgets the last readings of the GPU that is down
    node.run(30)
    found = node.incidents("GpuRowRemapPending")
    assert [(each["uuid"], bool(each["ended"])) for each in found] == [
        (uuid(0), True),
        (uuid(1), False),
    ]


def test_a_user_who_makes_findings_by_the_thousand_hides_no_fault(node):
    node.add_findings(*(late(f"p{number}") for number in range(1000)))
    node.run()
    node.uncorrected(1, 1)
    node.run(6)
    assert len(node.incidents(hardware=False)) == MOST_SOFTWARE_INCIDENTS
    assert "GpuEccUncorrected" in [each.alert for each in node.report.incidents]
