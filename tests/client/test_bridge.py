"""The collector for an application that serves its own /metrics."""

import subprocess

from rig import tools
from rig.exporter import Scrape

BRIDGE = """
import prometheus_client
from prometheus_client.openmetrics import exposition
registry = prometheus_client.CollectorRegistry()
registry.register(gpuvitals.PrometheusCollector(multiprocess="SEVERAL" in os.environ))
def text():
    return prometheus_client.generate_latest(registry).decode()
pipe = gpuvitals.Pipeline("p", p99=1)
stage = pipe.stage("s", workers=2, p99=0.05)
"""


def test_it_serves_the_series_that_the_exporter_serves(serve, app):
    exporter, program = serve(), app(BRIDGE)
    program.run("""
        for seconds in (0.01, 0.1, 500):
            stage.observe(seconds, "4bf92f35")
        frames = pipe.queue("frames", queue.Queue(4))
        frames.put(pipe.begin().end())
    """)
    theirs = exporter.scrape_until(lambda scrape: scrape.value("pipeline_items_total") == 1)
    ours = Scrape(program.get("text()"))
    names = {n for n in theirs.names if n.split("_")[1] in ("stage", "queue")}
    assert len(names) > 20
    for name in names:
        assert ours.samples(name) == theirs.samples(name)
    openmetrics = program.get("exposition.generate_latest(registry).decode()")
    assert '# {trace_id="4bf92f35"} 0.1 ' in openmetrics
    subprocess.run([tools.promtool(), "check", "metrics"], input=ours.text, text=True, check=True)


def test_it_needs_no_folder_and_sees_only_its_own_process(app):
    program = app(BRIDGE, segments="/proc/nowhere")
    program.run("""
        stage.observe(1.0)
        if (pid := os.fork()) == 0:
            stage.observe(1.0), stage.observe(1.0)
            os._exit('stage="s",variant="default"} 2.0' not in text())
        assert os.waitpid(pid, 0)[1] == 0
    """)
    assert Scrape(program.get("text()")).value("stage_items_total") == 1


def test_with_several_workers_each_serves_the_sum(app):
    workers = [app(BRIDGE + "stage.observe(1.0)", env={"SEVERAL": "1"}) for _ in range(3)]
    workers.pop().kill()
    for worker in workers:
        scrape = Scrape(worker.get("text()"))
        assert (scrape.value("stage_items_total"), scrape.value("stage_workers")) == (3, 4)


def test_a_folder_that_cannot_be_read_does_not_fail_the_scrape(app, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    program = app(BRIDGE, segments=tmp_path / "loop", env={"SEVERAL": "1"})
    program.run("prometheus_client.Gauge('own', 'Its own.', registry=registry).set(7)")
    assert "\nown 7.0\n" in program.get("text()")
    assert "cannot read the segment folder" in program.warnings[-1]
