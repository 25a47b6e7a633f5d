"""The status page, in Chromium, on the real exporter."""

import os
import re
import signal
import subprocess
import sys
from dataclasses import asdict

import pytest
from playwright.sync_api import expect

from gpuvitals.node_name import node_name
from rig.demo import start_demo
from rig.exporter import start_serve
from rig.scenes import Scene
from rig.standin import StandIn, uuid
from rig.waiting import wait_for
from tests.client.rig import App
from tests.diagnosis.running import start_pipelines
from tests.pages import collect_complaints
from tests.web.credentials import Site, hashed

pytestmark = pytest.mark.xdist_group("status-page")
expect.set_options(timeout=60_000)

MARKUP = "<img src=x onerror=alert(1)><b id=planted>\"'&amp;"
PHONE = {"width": 360, "height": 740}


@pytest.fixture
def visit(browser):
    """Opens the page, and fails the test on any script error, dialog or outside request."""
    pages, complaints = [], []

    def open_page(exporter, **options):
        page = browser.new_page(**options)
        collect_complaints(page, complaints)
        page.on("request", lambda r: r.url.startswith(exporter.url) or complaints.append(r.url))
        page.goto(exporter.url)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert complaints == []


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """A pipeline, a stage, a queue and a GPU process with markup for a name, and a lost GPU."""
    folder = tmp_path_factory.mktemp("d")
    script = folder / f"{MARKUP}.py"
    script.write_text("import sys; sys.stdin.read()")
    with subprocess.Popen([sys.executable, script], stdin=subprocess.PIPE) as process:
        lines = ("gpu.*.process.* =", f"gpu.0.process.{process.pid} = type=C memory_mib=512")
        gpus = StandIn(folder, "h100x8", *lines)
        with (
            start_serve(folder, standin=gpus) as exporter,
            start_pipelines(exporter, "markup", env={"MARKUP": MARKUP}),
        ):
            wait_for(lambda: len(exporter.json("/api/v1/gpus")["gpus"]) == 8)
            exporter.gpus = gpus
            yield exporter


def test_names_stay_text_and_the_bottleneck_is_marked_with_its_tails(visit, node):
    page = visit(node)
    expect(page.locator(".stage.bottleneck h4")).to_have_text(MARKUP)
    expect(page.locator(".pipeline h3")).to_have_text(MARKUP)
    expect(page.locator(".queue")).to_contain_text(f"to-{MARKUP}")
    expect(page.locator(".gpu .processes").first).to_contain_text(MARKUP)
    expect(page.locator(".finding b").first).to_contain_text(MARKUP)
    expect(page.locator("h1")).to_contain_text(f"{MARKUP} is the bottleneck")
    expect(page.locator(".code li").first).to_contain_text(re.compile(r"sleep programs.py:\d+"))
    expect(page.locator(".forecast")).to_contain_text("4 workers: about")
    expect(page.get_by_text("Forecast: 4 workers: about")).to_be_visible()
    widest_share_fits = """share => {
        share.textContent = "100%";
        const text = document.createRange();
        text.selectNodeContents(share);
        const lines = text.getClientRects();
        return lines.length == 1 && lines[0].width <= share.clientWidth;
    }"""
    assert page.locator(".code li > b").first.evaluate(widest_share_fits)
    assert page.locator("main img, #planted").count() == 0

    assert page.locator(".stage h4").all_inner_texts() == ["read", MARKUP]
    assert page.locator(".bottleneck .tails dt").all_inner_texts() == ["p95", "p99"]
    p95, unit = page.locator(".bottleneck .tails .over").inner_text().split()
    assert (float(p95) >= 19, unit) == (True, "ms")
    expect(page.locator("#simulated")).to_be_hidden()


def test_a_fault_shows_without_a_reload_and_leads_to_its_runbook(visit, node):
    page = visit(node)
    card = page.locator(f"#{uuid(6)}")
    expect(card.locator(".heat .value")).to_contain_text("°C")
    expect(card.locator(".heat .line")).not_to_have_attribute("d", "")
    page.evaluate("getSelection().selectAllChildren(document.querySelector('.gpu h3'))")

    node.gpus.append("gpu.6.error = 15")
    expect(page.locator("h1")).to_have_text("GPU 6 does not answer (lost).")
    expect(card.locator(".heat .value")).to_have_text("n/a")
    assert page.title() == f"Critical · {node_name()} · gpuvitals"
    assert page.evaluate("getSelection().toString()") == "GPU 0"
    page.get_by_role("link", name="GpuDown").click()
    expect(page.locator("h1")).to_have_text("GpuDown")
    expect(page.locator("pre").last).to_contain_text(f"--gpu-reset -i {uuid(6)}")
    node.gpus.append("gpu.6.error = 0")


def test_it_fits_a_phone_and_follows_the_colour_scheme(visit, node):
    brightness = {}
    for scheme in ("light", "dark"):
        page = visit(node, viewport=PHONE, color_scheme=scheme)
        expect(page.locator(".stage.bottleneck")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        brightness[scheme] = int(colour.removeprefix("rgb(").split(",")[0])
    assert brightness["dark"] < 64 < 192 < brightness["light"]


def test_it_says_when_its_data_is_stale_and_recovers(visit, serve, standin):
    exporter = serve("--collect.interval=250ms", standin=standin("rtx4080"))
    page = visit(exporter)
    expect(page.locator("h1")).to_have_text("Nothing is wrong.")
    expect(page.locator(".not-judged")).to_contain_text("GpuMemoryLeak")
    expect(page.locator("#stale")).to_be_hidden()
    os.kill(exporter.pid, signal.SIGSTOP)
    try:
        expect(page.get_by_role("alert")).to_contain_text("These readings are stale")
    finally:
        os.kill(exporter.pid, signal.SIGCONT)
    expect(page.locator("#pulse")).to_have_text("Live")
    expect(page.locator("#stale")).to_be_hidden()


def test_an_early_look_and_a_stall_are_not_green(visit, node):
    page, data = visit(node), node.json("/static/live.json")
    scene = Scene().stage("decode", 0.2).stage("resize", 0.3).queue("decode", "resize", 85)

    def show(seconds):
        data["diagnosis"] = asdict(scene.play(seconds).report)

    show(5)
    page.route("**/live.json", lambda route: route.fulfill(json=data))
    expect(page.locator("h1")).to_have_text("It is too early to say that all is well.")
    scene.stage("resize", 0, items=0)
    show(25)
    expect(page.locator("h1")).to_contain_text("In photos, resize has finished nothing for")
    expect(page.locator(".stage.bottleneck .flag")).to_have_text("Stalled")
    expect(page.locator(".queue.full")).to_have_count(0)
    data["queue_full_ratio"] = 0.8
    expect(page.locator(".queue.full")).to_have_count(1)


def test_it_says_when_the_gpus_are_simulated(visit, tmp_path):
    with start_demo(tmp_path) as demo:
        expect(visit(demo, viewport=PHONE).locator("#simulated")).to_be_visible()
        assert demo.json("/api/v1/diagnosis")["simulated"] is True


def test_with_no_driver_it_does_not_claim_health(visit, serve, standin):
    page = visit(serve(standin=standin("h100x8", "init_error = 9")))
    expect(page.locator(".hero")).to_contain_text("NVML is down (driver_not_loaded).")
    expect(page.locator("h1")).to_have_text("The GPUs cannot be checked.")


def test_with_the_diagnosis_off_it_still_shows_the_gpus_and_links_the_metrics(
    visit, serve, standin
):
    exporter = serve("--no-collector.diagnosis", "--web.telemetry-path=/m", standin=standin())
    assert exporter.get("/api/v1/diagnosis").status == 404
    assert exporter.get("/static/..%2Fstatus.py").status == 404
    page = visit(exporter)
    expect(page.locator(".gpu")).to_have_count(8)
    assert page.locator("#metrics").evaluate("link => link.href") == f"{exporter.url}/m"


def test_it_works_with_a_password_in_its_address(browser, serve, tmp_path):
    exporter = serve(*Site(tmp_path).write(basic_auth_users={"ann": hashed("secret")}).flags)
    with browser.new_page() as page:
        page.goto(f"http://ann:secret@{exporter.address}/")
        expect(page.locator("#pulse")).to_have_text("Live")


def test_a_slow_driver_is_named_and_old_readings_say_their_age(visit, serve, standin):
    gpus = standin("h100x8", "gpus = 2")
    page = visit(serve(standin=gpus))
    expect(page.locator(".gpu")).to_have_count(2)
    expect(page.locator(".gpu .age")).to_have_count(0)
    gpus.append("latency_us = 400000")
    expect(page.locator(".finding")).to_contain_text("The driver is slow")
    expect(page.get_by_text("Perhaps", exact=True)).to_be_visible()
    expect(page.locator(".gpu .age").first).to_have_text(re.compile(r"Read \d+ s ago"))


def test_a_pipeline_that_is_over_its_limit_is_named_and_not_blamed(visit, serve, workdir, stack):
    exporter = serve()
    script = "for n in range(1001): gpuvitals.Pipeline('many').stage(str(n))"
    stack.enter_context(App(workdir / "app", exporter.pipeline_dir, script))
    page = visit(exporter)
    expect(page.locator(".questions")).to_contain_text("Cannot tellmany has 1,000 stages")
