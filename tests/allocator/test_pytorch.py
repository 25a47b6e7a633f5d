"""PyTorch's own CUDA allocator, on a stand-in for the driver that has two GPUs of 1 GiB."""

import pytest

from rig.waiting import wait_for
from tests.allocator.series import pool
from tests.allocator.standin import FIRST, INSTANCE, MIB, SECOND, torch_env
from tests.run.rig import PYTHON, script, under_run

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("allocator-pytorch")]

PRELUDE = """
    import ctypes, os, select, sys
    import torch

    def take(mib):
        return torch.empty(mib << 20, dtype=torch.uint8, device="cuda:1")

    def fits(mib):
        try:
            return take(mib) is not None
        except torch.OutOfMemoryError:
            return False

    def standin(name):
        return ctypes.c_int.in_dll(ctypes.CDLL("libcuda.so.1"), f"standin_{name}").value
    """
# 800 MiB reserved, with every other block of 5 MiB free. The driver has 224 MiB left.
HOLES = """
    held = [take(5) for _ in range(160)]
    del held[::2]
    """


@pytest.fixture
def start(node, tmp_path, stack):
    """Runs the parts of a script, and returns it with its pool in MiB once they have run."""

    def start(name, *parts, flags=(), config="", until=lambda figures: True):
        path = script(tmp_path, name, PRELUDE, *parts)
        env = torch_env(FIRST, (SECOND, INSTANCE)) | {"PYTORCH_CUDA_ALLOC_CONF": config}
        program = stack.enter_context(node.start(*under_run(*flags), PYTHON, path, env=env))
        program.wait_for_log("ready", timeout=240)

        def figures(scrape):
            return {n: v / MIB if "bytes" in n else v for n, v in pool(scrape, name).items()}

        return program, figures(node.exporter.scrape_until(lambda s: until(figures(s))))

    return start


def allocated(mib, **more):
    return lambda figures: figures.items() >= ({"allocated_bytes": mib} | more).items()


def test_the_largest_block_is_what_the_allocator_can_really_give(node, start):
    body = """
        take(100)  # a segment that is cached whole
        input("ready")
        assert standin("contexts") == 0b10 and not standin("synchronisations")
        assert not fits(226) and fits(224)
        """
    program, figures = start("holes.py", HOLES, body, until=allocated(400, reserved_bytes=900))
    assert figures == {
        "allocated_bytes": 400,
        "reserved_bytes": 900,
        "active_bytes": 400,
        "inactive_split_bytes": 400,
        "free_bytes": 624,
        "largest_block_bytes": 224,
        "fragmentation_ratio": pytest.approx(400 / 624),
        "retries_total": 0,
        "ooms_total": 0,
    }
    program.finish()
    scrape = node.settled()
    (ooms,) = scrape.samples("allocator_ooms_total", program="holes.py", framework="pytorch")
    assert (ooms.labels["uuid"], ooms.labels["mig_uuid"], ooms.value) == (SECOND, INSTANCE, 1)
    assert scrape.value("allocator_retries_total", program="holes.py") == 1


def test_a_snapshot_finds_the_one_large_hole(start):
    body = """
        take(900)
        held = take(100)
        input("ready")
        assert not fits(802) and fits(800)
        """
    flags = ["--snapshot-interval=1s"]
    program, figures = start("hole.py", body, flags=flags, until=allocated(100, free_bytes=924))
    assert (figures["largest_block_bytes"], figures["inactive_split_bytes"]) == (800, 800)
    assert figures["fragmentation_ratio"] == pytest.approx(124 / 924)
    program.finish()


def test_a_memory_fraction_limits_what_is_free(start):
    body = """
        torch.cuda.set_per_process_memory_fraction(0.5, 1)
        held = take(400)
        input("ready")
        assert not fits(114) and fits(112)
        """
    program, figures = start("fraction.py", body, until=allocated(400))
    assert figures["free_bytes"] == figures["largest_block_bytes"] == 112
    program.finish()


def test_expandable_segments_have_a_ratio_only_from_a_snapshot(node, start):
    body = """
        del held[:20]  # ten whole pages
        input("ready")
        import gpuvitals
        gpuvitals.watch_allocator(snapshot_interval=1)
        input()
        assert not fits(426) and fits(420)  # It maps whole pages of 20 MiB.
        """
    config = "expandable_segments:True"
    program, figures = start("expands.py", HOLES, body, config=config, until=allocated(300))
    assert figures["free_bytes"] == 724
    assert not figures.keys() & {"inactive_split_bytes", "fragmentation_ratio"}
    program.proceed()
    node.exporter.scrape_until(
        lambda scrape: pool(scrape, "expands.py").get("largest_block_bytes") == 424 * MIB
    )
    program.finish()


def test_cuda_malloc_async_reports_only_what_it_knows(start):
    flags, config = ["--snapshot-interval=1s"], "backend:cudaMallocAsync"
    program, figures = start(
        "async.py", HOLES, 'input("ready")', flags=flags, config=config, until=allocated(400)
    )
    assert figures == {"allocated_bytes": 400, "reserved_bytes": 400, "active_bytes": 400}
    program.finish()
    assert "gpuvitals" not in program.log


def test_a_first_allocation_that_kills_the_process_is_counted(node, tmp_path):
    body = """
        if not fits(2000):
            os.kill(os.getpid(), 9)
        """
    path = script(tmp_path, "first.py", PRELUDE, body)
    node.run(*under_run(), PYTHON, path, env=torch_env(FIRST, SECOND), status=-9)
    assert node.settled().by("uuid", "allocator_ooms_total", program="first.py") == {SECOND: 1}


def test_cuda_starts_only_when_the_program_does_it_and_the_step_names_its_gpu(node, tmp_path):
    body = """
        input()
        assert not standin("started_in_pid") and not torch.cuda.is_initialized()
        for _ in torch.utils.data.DataLoader(range(10**9)):
            held = take(2)
            if select.select([sys.stdin], [], [], 0.05)[0]:
                break
        """
    path = script(tmp_path, "late.py", PRELUDE, body)
    with node.start(*under_run(), PYTHON, path, env=torch_env(FIRST, SECOND)) as program:
        node.exporter.scrape_until(
            lambda scrape: scrape.samples("cuda_core_dumps_enabled", program="late.py"), 240
        )
        assert not pool(node.exporter.next_scrape(15), "late.py")
        program.proceed()
        scrape = node.exporter.scrape_until(lambda s: s.samples("stage_gpu_info"))
        assert scrape.by("uuid", "stage_gpu_info", pipeline="late.py", stage="step") == {SECOND: 1}
        program.finish()


def test_slow_items_are_seen_to_coincide_with_pytorchs_retries(node, start):
    body = """
        import itertools, time, gpuvitals
        pipe = gpuvitals.Pipeline("retrying", p99=0.1)
        take(1)
        print("ready", flush=True)
        for number in itertools.count(1):
            item = pipe.begin()
            with pipe.stage("infer").time():
                if number % 10 == 0:
                    before = torch.cuda.memory_stats(1)["num_alloc_retries"]
                    take(600)
                    take(700)
                    # The stand-in frees at once, where a real GPU would be waited for.
                    time.sleep(0.15 * (torch.cuda.memory_stats(1)["num_alloc_retries"] > before))
                    torch.cuda.empty_cache()
            item.end()
            time.sleep(0.04)
        """
    start("retrying.py", body)

    def tail():
        verdicts = node.exporter.json("/api/v1/diagnosis")["pipelines"]
        found = next((each["tail"] for each in verdicts if each["pipeline"] == "retrying"), None)
        return found if found and found["cause"] == "allocator" else None

    assert "retries of the GPU memory allocator" in wait_for(tail, interval=0.5)["summary"]
