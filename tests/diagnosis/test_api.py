"""/api/v1/diagnosis is worked out on demand, once for a snapshot, and beside the scrapes."""

import asyncio
import threading

from aiohttp.test_utils import TestClient as Client
from aiohttp.test_utils import TestServer as Server

from gpuvitals.catalog import gpu, health
from gpuvitals.exposition.gpus import describe
from gpuvitals.settings import Settings
from gpuvitals.sources.sampler import Sampler
from gpuvitals.web import app
from rig.scenes import GPU0, Scene


def test_a_slow_report_holds_up_no_scrape_and_is_shared(tmp_path):
    scene = Scene().stage("resize", 1).set(health.ECC_ERRORS, (*GPU0, "uncorrected"), 1)
    scene.clock = 1e9  # ahead of the real one, so that the snapshot counts as fresh
    sampler = Sampler([], 1)
    sampler.snapshot = scene.play(8).snapshot
    report, calls = scene.source.diagnosis.report, []
    begun, may_end = threading.Event(), threading.Event()

    def slow_report(snapshot):
        calls.append(snapshot)
        begun.set()
        assert may_end.wait(30)
        return report(snapshot)

    scene.source.diagnosis.report = slow_report
    settings = Settings(pipeline_dir=tmp_path, state_dir=tmp_path)

    async def ask():
        async with Client(Server(app.create(settings, sampler, [scene.source]))) as client:
            asking = asyncio.gather(*(client.get("/api/v1/diagnosis") for _ in range(3)))
            await asyncio.to_thread(begun.wait, 30)
            scrape = await (await client.get("/metrics")).text()
            may_end.set()
            return scrape, [await reply.json() for reply in await asking]

    scrape, (first, *others) = asyncio.run(ask())
    assert 'stage="resize",bound="cpu"} 1' in scrape
    assert (len(calls), others) == (1, [first, first])
    verdict = {"pipeline": "photos", "variant": "default", "bottleneck": "resize", "bound": "cpu"}
    assert verdict.items() <= first["pipelines"][0].items()
    finding = {"severity": "critical", "alert": "GpuEccUncorrected", "uuid": "GPU-a"}
    assert finding.items() <= first["findings"][0].items()


def test_gpus_that_never_gave_a_uuid_are_kept_apart():
    scene = Scene()
    for index, reason in (("2", "lost"), ("3", "hung")):
        scene.set(gpu.UP, (index, ""), 0).set(gpu.ERROR, (index, "", reason), 1)
    assert [each.summary for each in scene.play(1).report.findings] == [
        "GPU 2 does not answer (lost).",
        "GPU 3 does not answer (hung).",
    ]
    down = [each for each in describe(scene.snapshot)["gpus"] if not each["up"]]
    assert [(each["gpu"], each["readings"]["error"]) for each in down] == [
        ("2", [{"reason": "lost", "value": 1}]),
        ("3", [{"reason": "hung", "value": 1}]),
    ]
