"""Allocator figures on their way through the segment, and over a program's processes."""

from gpuvitals.catalog import gpu
from gpuvitals.sources.source import Draft
from tests.client.rig import View

PUBLISH = """
from gpuvitals.client.cuda import CudaDevice
from gpuvitals.client.publish import publish_cuda_settings, publish_pool
def publish(device=CudaDevice("GPU-a"), **figures):
    publish_pool("pytorch", device, **figures)
"""


def test_bytes_and_counts_add_up_and_the_worst_ratio_stands(node, app):
    app(PUBLISH + "publish(allocated=1, free=10, largest_block=9, fragmentation=0.1, retries=2)")
    worst = "publish(allocated=2, free=50, largest_block=5, fragmentation=0.9, retries=3)"
    app(PUBLISH + worst).run(worst)
    view = node.read()
    names = ["allocated_bytes", "free_bytes", "largest_block_bytes", "fragmentation_ratio"]
    names += ["retries_total", "reserved_bytes", "ooms_total"]
    assert [view.value(f"allocator_{name}") for name in names] == [3, 50, 5, 0.9, 5, None, None]


def test_a_process_that_dies_of_its_first_oom_is_counted(node, app):
    program = app(PUBLISH)
    program.run("publish(allocated=5, retries=0, ooms=1)")
    program.kill()
    for later in (0, 14 * 60):
        view = node.read(later)
        assert view.value("allocator_ooms_total", program="app.py", uuid="GPU-a") == 1
        assert view.value("allocator_retries_total") == 0
        assert view.value("allocator_allocated_bytes") is None
        node.crash()
        node.restart()
    assert node.read(16 * 60).value("allocator_ooms_total") is None


def test_an_impossible_figure_is_dropped_and_the_others_stay(node, app):
    app(PUBLISH + "publish(allocated=-1, reserved=8, fragmentation=1.5)")
    view = node.read()
    assert view.value("allocator_reserved_bytes") == 8
    assert (
        view.rows("allocator_allocated_bytes") == view.rows("allocator_fragmentation_ratio") == []
    )
    assert view.value("client_dropped_total", reason="invalid_allocator_reading") == 2


def test_a_mig_instance_gets_the_uuid_of_its_gpu_from_nvml(node, app):
    app(PUBLISH + "publish(CudaDevice('', 'MIG-b'), allocated=1)").run(
        "gpuvitals.Pipeline('p').stage('s', gpu='MIG-b')"
    )
    draft = Draft()
    draft.set(gpu.MIG_INFO, ("0", "GPU-a", "1", "0", "1g.10gb", "MIG-b"), 1)
    node.source.read(draft)
    for name in ("allocator_allocated_bytes", "stage_gpu_info"):
        assert View(draft.finish()).by("uuid", name, mig_uuid="MIG-b") == {"GPU-a": 1}


def test_a_debug_setting_goes_when_it_is_turned_off(node, app):
    program = app(PUBLISH + "publish_cuda_settings(['A', 'B'], True)")
    assert node.read().by("setting", "cuda_debug_setting") == {"A": 1, "B": 1}
    program.run("publish_cuda_settings(['B'], False)")
    view = node.read()
    assert view.by("setting", "cuda_debug_setting") == {"B": 1}
    assert view.value("cuda_core_dumps_enabled") == 0
