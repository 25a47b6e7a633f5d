"""Files that earlier releases wrote must read the same for ever. Add samples; change none."""

import json
import math
import os
import struct
from pathlib import Path

import pytest

from gpuvitals.client import readings
from gpuvitals.segment import code, exporter_file, layout, subjects
from gpuvitals.sources.pipelines import saved, source
from tests.client.rig import Node, View
from tests.segment.fuzz_reader import Chain

SAMPLES = Path(__file__).parent / "samples"
SEGMENT = (SAMPLES / "v1.seg").read_bytes()
WITH_CODE = (SAMPLES / "v1-code.seg").read_bytes()
WITH_ITEMS = (SAMPLES / "v1-items.seg").read_bytes()
WITH_RANK = (SAMPLES / "v1-rank.seg").read_bytes()
UUID = "GPU-0a1b2c3d-0000-1111-2222-333344445555"


def assert_is_the_sample(view):
    stage = {"owner": "vision", "pipeline": "thumbnails", "variant": "parallel", "stage": "resize"}
    histogram = view.value("stage_duration_seconds", **stage)
    assert (histogram.buckets, histogram.sum) == ({-112: 2, -80: 1, -32: 1}, 0.296875)
    assert [exemplar[:2] for exemplar in histogram.exemplars] == [("4bf92f35", 0.25)]
    assert view.by("objective", "stage_objective_seconds") == {"p95": 0.02, "p99": 0.05}
    assert view.by("objective", "stage_over_objective_total") == {"p95": 2, "p99": 1}
    assert view.by("objective", "pipeline_over_objective_total") == {"p99": 1}
    assert view.by("uuid", "stage_gpu_info") == {UUID: 1}
    assert view.by("role", "stage_info", program="thumbnails.py") == {"work": 1}
    assert view.by("queue", "queue_depth") == {"decoded": 3, "uploads": 7}
    assert view.by("queue", "queue_depth_peak") == {"decoded": 5, "uploads": 7}
    assert view.by("queue", "queue_capacity") == {"decoded": 64, "uploads": 1000}
    assert view.by("scope", "queue_info", producer="decode", consumer="resize") == {"private": 1}
    assert view.by("reason", "client_dropped_total") == {"invalid_duration": 1}
    assert view.by("setting", "cuda_debug_setting") == {"CUDA_LAUNCH_BLOCKING": 1}
    expected = {
        "stage_errors_total": 1,
        "stage_workers": 4,
        "stage_in_flight": 1,
        "program_cores_allowed": 2,
        "cuda_core_dumps_enabled": 1,
        "allocator_allocated_bytes": 1 << 30,
        "allocator_reserved_bytes": 2 << 30,
        "allocator_inactive_split_bytes": 1 << 28,
        "allocator_free_bytes": 4 << 30,
        "allocator_largest_block_bytes": 3 << 30,
        "allocator_fragmentation_ratio": 0.25,
        "allocator_retries_total": 2,
        "allocator_ooms_total": 1,
    }
    assert {name: view.value(name) for name in expected} == expected


def test_a_version_1_segment():
    assert_is_the_sample(View(Chain().read(SEGMENT)))


def test_what_a_later_release_adds_is_passed_over():
    def record(record_type, subject, argument, body):
        return layout.RECORD.pack(16 + len(body), record_type, subject, argument) + body

    ones = struct.pack("<d", 1.0) * 32
    labels = layout.pack_labels(("thumbnails.py", "NCCL_DEBUG", "a new label")).ljust(64, b"\0")
    later = SEGMENT + record(layout.SUBJECT, 0, subjects.SETTING, labels)
    later += record(layout.GAUGES, len(SEGMENT), 0, bytes(8) + ones)  # with more cells
    later += record(99, len(SEGMENT), 0, ones)  # a new type of record
    later += record(layout.COUNTS, len(SEGMENT), subjects.FIRST_TOTAL + 16, ones)  # new totals
    later += record(layout.SUBJECT, 0, 99, labels) + record(layout.COUNTS, len(later), 0, ones)
    data = bytearray(later)
    struct.pack_into("<d", data, layout.USED * layout.CELL, len(data))
    chain = Chain()
    assert_is_the_sample(View(chain.read(bytes(data))))
    assert ("vision", subjects.SETTING, ("thumbnails.py", "NCCL_DEBUG")) in chain.totals.series


def test_version_1_totals_go_on(tmp_path, monkeypatch):
    totals = json.loads((SAMPLES / "v1-totals.json").read_text())
    monkeypatch.setattr(source, "_boot_id", lambda: totals["boot"])
    # The sample's user was root. Its last segment was folded in just after it was saved.
    totals["segments"] = {f"{os.geteuid()}{k[1:]}": v for k, v in totals["segments"].items()}
    for folder in ("segments", "state"):
        (tmp_path / folder).mkdir()
    (tmp_path / "state" / "pipeline-totals.json").write_text(json.dumps(totals))
    (tmp_path / "segments" / totals["beacon"]).touch()
    (tmp_path / "segments" / "sample.seg").write_bytes(SEGMENT)

    node = Node(tmp_path, trust_owner=True)
    histogram = node.read().value("stage_duration_seconds", owner="vision")
    node.close()
    assert histogram.buckets == {-112: 2, -80: 1, -32: 1, 0: 2, 32: 1}
    assert histogram.sum == pytest.approx(6.296875)


def test_version_1_gpu_readings():
    with (SAMPLES / "v1-exporter.lock").open("rb") as file:
        (gpu,), _ = readings._parse(exporter_file.read_payload(file.fileno()))
    assert gpu[:6] == (UUID, 0, "NVIDIA H100", True, False, 1.7e9)
    assert gpu[6:] == (0.5, 1, 2, 3, 60, 25, 300.5, 700, 1980000000, ["sw_power_cap"])


def test_version_1_totals_with_a_time_for_each_series():
    state = saved.decode((SAMPLES / "v1-totals-by-series.json").read_bytes())
    old, new = (each for each in state.series if each.key.kind == subjects.STAGE)
    assert (old.key.labels[-1], new.key.labels[-1]) == ("old", "new")
    assert old.last_active + 2 < new.last_active
    assert len(state.folded.recent) == 2
    assert state.folded.horizon < min(state.folded.recent.values())


def test_version_1_totals_without_it_take_their_pipelines():
    state = saved.decode((SAMPLES / "v1-totals.json").read_bytes())
    assert state.folded is None
    assert None not in [each.last_active for each in state.series]


def test_a_version_1_segment_with_records_that_wait():
    heartbeat = layout.parse_header(SEGMENT).heartbeat
    # The second has been taken over by a client that does not know these cells.
    for as_of, unable in ((heartbeat, 1), (heartbeat - 1, None)):
        view = View(Chain().read(SEGMENT[:72] + struct.pack("<dd", 144, as_of) + SEGMENT[88:]))
        assert_is_the_sample(view)
        assert view.value("pipeline_processes_unable_to_report") == unable


def test_a_version_1_segment_with_a_job_code_a_loader_and_a_route():
    view = View(Chain().read(WITH_CODE))
    augment = code.Site("augment", "train.py", 41, "skimage.transform.resize")
    assert view.snapshot.details["vision", "train", "default"] == (
        "4103",
        ("train.py",),
        {
            (("fetch", "resize"), code.WORK, augment): (7, 6, 5, 4, 3, 2, 1),
            ((), code.UNSURE, ("main", "train.py", 9, "")): (2, 0, 0, 0, 0, 0, 0),
        },
    )
    expected = {
        "loader_batches_total": 12,
        "loader_wait_seconds_total": 3,
        "loader_first_batch_seconds_total": 1,
        "loader_step_seconds_total": 2,
        "loader_workers": 4,
        "loader_pass_batches": 100,
        "loader_trains": 1,
        "route_requests_total": 5,
        "route_failures_total": 1,
        "route_seconds_total": 0.5,
    }
    assert {name: view.value(name) for name in expected} == expected


@pytest.mark.parametrize("damage", [b"Augment", struct.pack("<d", math.nan), struct.pack("<d", -1)])
def test_a_damaged_row_of_code_is_passed_over(damage):
    at = WITH_CODE.index(b"augment" if damage == b"Augment" else struct.pack("<dd", 7, 6))
    snapshot = Chain().read(WITH_CODE[:at] + damage + WITH_CODE[at + len(damage) :])
    (detail,) = snapshot.details.values()
    assert [key.site.function for key in detail.code] == ["main"]


def test_loaders_and_routes_are_saved_where_an_earlier_release_does_not_look():
    sample = (SAMPLES / "v1-totals-added-series.json").read_bytes()
    state = saved.decode(sample)
    assert [each.key.labels[-1] for each in state.series[-2:]] == ["1", "/items/{id}"]
    written = json.loads(saved.encode(state))
    assert max(each["kind"] for each in written["series"]) <= subjects.DROPS
    assert written == json.loads(sample)


def test_a_version_1_segment_with_a_slow_item_and_a_pools_change():
    kept = Chain().read(WITH_ITEMS).items["vision", "thumbnails", "default"]
    site = ("shrink", "app.py", 41, "PIL.Image.Image.resize"), 0.125, True
    parts = tuple(2**-power for power in range(4, 10))
    (timing,) = kept.timings[""].slow
    assert timing[1:] == (
        *(77, 4001, 5, 100, 0.25, True, True, 3, 2, True, "4bf92f35"),
        (
            (1, "decoded", 0, 0.0625, 0.0625, 4, (0,) * 6, ()),
            (0, "resize", 0.0625, 0.1875, 0.1875, 48e6, parts, (site,)),
        ),
    )
    assert kept.pool_changes == ((4001, 100, 100.5, 1, 1 << 21),)


def test_an_item_is_read_once_and_a_half_written_one_not_at_all():
    chain = Chain()
    assert chain.read(WITH_ITEMS).items == chain.read(WITH_ITEMS).items
    assert Chain().read(WITH_ITEMS.replace(b"shrink", b"Shrink")).items == {}


def test_a_version_1_segment_of_a_rank():
    view = View(Chain().read(WITH_RANK))
    labels = {"rank_job": "node-1:29500", "rank": "3"}
    assert view.value("rank_info", uuid=UUID, slurm_job="41", **labels) == 1
    assert view.value("rank_job_size") == 8
    expected = {
        "rank_pid": 4001,
        "rank_steps_total": 12,
        "rank_sampled_seconds_total": 5,
        "rank_sync_wait_seconds_total": 2,
        "rank_collectives_total": 40,
        "rank_last_work_timestamp_seconds": 1.7e9,
    }
    assert {name: view.value(name, **labels) for name in expected} == expected
    (detail,) = view.snapshot.ranks.values()
    assert detail.site == ("log_metrics", "utils.py", 20, "acquire")
    assert [frame.function for frame in detail.stack] == ["log_metrics", "main"]
    assert detail.samples == (100, 5, 2, 90, 450, 1800)


def test_a_half_written_rank_is_passed_over_and_its_pipeline_is_not():
    view = View(Chain().read(WITH_RANK.replace(b"utils.py", b"Utils.py")))
    assert view.snapshot.ranks == {}
    assert view.value("stage_duration_seconds").sum == 3
