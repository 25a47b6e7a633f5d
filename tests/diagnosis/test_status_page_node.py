"""The status page of a crowded node, in Chromium: what it blames, puts first, folds and links."""

from dataclasses import asdict, replace

import pytest
from playwright.sync_api import expect

from gpuvitals.catalog import health, workloads
from gpuvitals.catalog.alerts import ALERTS
from gpuvitals.catalog.labels import WorkloadLabels
from gpuvitals.diagnosis.report import Finding
from gpuvitals.web import cards
from rig.exporter import start_serve
from rig.scenes import GPU0, PIPE, Scene
from rig.standin import StandIn, uuid
from rig.waiting import wait_for
from tests.host.node import Node

pytestmark = pytest.mark.xdist_group("status-page")
expect.set_options(timeout=60_000)

PHONE = {"width": 390, "height": 844}
REPORT = Scene().stage("resize", 1).play(25).report
MIG_UUID = "MIG-4e56d100-0000-4000-8000-000000000100"
SICK_GPU = (
    "ecc_corrected_volatile_dram = 61",
    "remapped_correctable = 3",
    "temperature_memory = 93",
    "clock_sm = 705",
    "clock_reasons = 0x2",
    "pcie_replays = 77",
    *(f"process.{900 + n} = type=C memory_mib=9000 sm=1" for n in range(5)),
    "process.999 = type=C memory_mib=100 sm=91",
)
MIG_GPU = (
    "mig_mode = 1",
    "mig_max = 7",
    "mig.0.gi = 2",
    "mig.0.ci = 0",
    f"mig.0.uuid = {MIG_UUID}",
)


@pytest.fixture(scope="module")
def exporter(tmp_path_factory):
    node = Node(tmp_path_factory.mktemp("d"))
    node.process(999, "python", "small.py", cgroup="0::/slurm/uid_0/job_4103/step_0")
    lines = ["gpus = 16", "gpu.*.pci_bus_id = 00000000:{xx}:00.0", "gpu.*.process.* ="]
    lines += [f"gpu.13.{line}" for line in SICK_GPU] + [f"gpu.5.{line}" for line in MIG_GPU]
    gpus = StandIn(node.folder, "h100x8", *lines)
    flags, env = [f"--path.procfs={node.procfs}"], {"NODE_NAME": "rack4-17"}
    with start_serve(node.folder, *flags, standin=gpus, env=env) as exporter:
        wait_for(lambda: len(exporter.json("/api/v1/gpus")["gpus"]) == 16)
        gpus.append("gpu.13.xid = 63")
        ready = ("GpuMemoryHot", "Xid 63", "4103", MIG_UUID, "0.91")
        wait_for(lambda: all(map(exporter.get("/static/live.json").text.count, ready)), 60, 0.5)
        yield exporter


@pytest.fixture
def show(page, exporter):
    """Draws the exporter's own readings, with the diagnosis and the changes that are given."""
    data = exporter.json("/static/live.json")
    page.route("**/live.json", lambda route: route.fulfill(json=data))

    def show(verdicts=None, findings=(), anchor="", **changes):
        if verdicts is not None:
            data["diagnosis"] = asdict(replace(REPORT, pipelines=verdicts, findings=findings))
        data.update(changes, version=data["version"] + "+")
        if page.url == "about:blank":
            page.goto(f"{exporter.url}/{anchor}")
        else:
            page.clock.fast_forward(1000)
        expect(page.locator("#version")).to_have_text(f"gpuvitals {data['version']}")

    return show


def flat_out(name, **changes):
    return replace(REPORT.pipelines[0], pipeline=name, **changes)


def calm(name, state="clear"):
    return flat_out(name, state=state, bottleneck=None, bound=None, forecast=None)


def finding(alert, pipeline=None, gpu=None, severity="critical", job=None):
    labels = PIPE._replace(pipeline=pipeline)._asdict() if pipeline else {}
    labels |= {} if gpu is None else {"gpu": str(gpu), "uuid": uuid(gpu)}
    return Finding(
        severity=severity,
        alert=alert,
        check=ALERTS[alert].check,
        uuid=labels.get("uuid"),
        labels=labels,
        summary=f"{alert} has happened.",
        next_step="Act.",
        runbook=f"/runbooks/{alert}",
        job=job,
    )


def late(pipeline, **options):
    return finding("PipelineP99LatencyHigh", pipeline, **options)


def texts(locator):
    return [" ".join(text.split()) for text in locator.all_inner_texts()]


def test_a_gpus_card_opens_to_its_health_its_identity_and_all_who_use_it(page, show):
    show()
    expect(page).to_have_title("Warning · rack4-17 · gpuvitals")
    expect(page.locator("#node")).to_have_text("rack4-17")
    card = page.locator(f"#{uuid(13)}")
    assert "memory at 93 °C" in card.locator(".gpu-findings").inner_text()
    assert set(texts(card.locator(".fact"))) >= {
        "Corrected errors 61 since the driver loaded, 0 in its life",
        "Remapped rows 3 for corrected errors",
        "Memory temp 93 °C",
        "SM clock 705 of 1,980 MHz",
        "Held down by A clock setting",
        "PCIe Gen 5 x16",
        "PCIe replays 77",
        "NVLinks 18 of 18 usable",
        "Serial 16500000000013",
        "Driver 590.48.01",
        "VBIOS 96.00.A5.00.01",
    }
    expect(card.locator(".fact", has_text="Xid 63")).to_contain_text("Row remap recorded: 1 time")
    processes = texts(card.get_by_role("table", name="Processes").locator("tbody tr"))
    assert (processes[0], len(processes)) == ("small.py 999 root 91% 100 MiB", 6)

    card.locator("summary").click()
    assert texts(card.locator(".tags li")) == [
        "61 corrected ECC errors",
        "3 remapped rows",
        "Held at 705 MHz by a clock setting",
        "Xid 63",
        "Slurm job 4103",
    ]
    assert texts(card.locator(".processes li"))[::3] == [
        "small.py root 91% · 100 MiB",
        "and 3 others",
    ]
    expect(page.locator(f"#{uuid(0)} .tag")).to_have_count(0)
    page.locator(f"#{uuid(5)} summary").click()
    expect(page.get_by_role("table", name="MIG instances")).to_contain_text(MIG_UUID)

    scene = Scene().set(health.ROW_REMAP_PENDING, GPU0, 1)
    pod = (*GPU0, *WorkloadLabels("", "ml", "trainer-0", "main"))
    scene.set(workloads.WORKLOAD_INFO, pod, 1).set(workloads.WORKLOAD_MEMORY, pod, 2**31)
    show(**cards.describe(scene.play(1).snapshot, []))
    page.get_by_text("A row remap is pending").first.click()
    assert texts(page.get_by_role("table").locator("tbody tr")) == ["Pod ml/trainer-0 main 2 GiB"]


@pytest.mark.parametrize("plain_http", [False, True])
def test_the_uuid_and_pids_can_be_copied(page, show, plain_http):
    if plain_http:  # Loopback counts as secure, so the page would otherwise have the API.
        page.add_init_script("delete Navigator.prototype.clipboard")
    else:
        page.context.grant_permissions(["clipboard-write"])
    show()
    page.evaluate("document.body.append(document.createElement('input'))")
    for what, text in ("UUID", uuid(13)), ("PID", "902" if plain_http else "903"):
        page.get_by_role("button", name=f"Copy {what} {text}").click()
        expect(page.get_by_role("status")).to_have_text(f"Copied {text}")
        page.locator("input").clear()
        page.keyboard.press("Control+V")
        expect(page.locator("input")).to_have_value(text)


def test_no_pipeline_is_blamed_for_anothers_trouble(page, show):
    def answers(verdicts, *findings):
        show((flat_out("backfill"), *verdicts), findings)
        assert "backfill" not in page.locator(".hero").inner_text()
        gpu, _, pipeline = texts(page.locator(".questions dd"))
        return gpu.split()[0], pipeline

    in_web = "No", "Yes CPU-bound at resize, in web."
    no_cause = "It is late PipelineP99LatencyHigh in web"
    assert answers([flat_out("web")], late("web")) == in_web
    assert answers([flat_out("web")], finding("GpuStarved", "web", 0, "warning")) == in_web
    gap = finding("PipelineOverLimit", "other", severity="warning")
    assert answers([flat_out("web")], gap, late("web", severity="warning")) == in_web
    assert answers([calm("web")], late("web")) == ("No", f"{no_cause}.")
    assert answers([flat_out("web", bound="gpu")], late("web")) == ("Yes", f"{no_cause}.")
    assert answers([calm("web"), flat_out("api")], late("web"), late("api"))[1].startswith(no_cause)
    slow_rank = flat_out("train", bound="gpu", rank=1)
    assert answers([slow_rank, flat_out("web")], late("web")) == in_web
    namesakes = flat_out("web", job="1", bottleneck="download"), flat_out("web", job="2")
    assert answers(namesakes, late("web", job="2")) == in_web
    assert answers([calm("web", "stalled")]) == ("No", "Perhaps web has stalled or paused.")


def test_a_gpus_earlier_failures_are_not_blamed_for_what_is_slow_now(page, show):
    recurring = finding("GpuFaultsRecurring", gpu=0, severity="warning")
    show((flat_out("web"),), (recurring,))
    expect(page.locator("h1")).to_contain_text("In web, resize is the bottleneck")
    assert texts(page.locator(".questions dd"))[0] == "Not now GpuFaultsRecurring has happened."
    show((calm("web"),), (recurring,))
    expect(page.locator("h1")).to_have_text("GpuFaultsRecurring has happened.")


def test_the_headline_of_a_starved_gpu_has_the_advice_itself(page, show):
    scene = Scene().stage("resize", 1).stage("infer", 0.1, gpus=[GPU0]).busy(GPU0, 0.1)
    report = scene.queue("resize", "infer", 0, get=0.9).play(25).report
    show(report.pipelines, report.findings)
    expect(page.locator("h1")).to_have_text("GPU 0 idles while photos waits for resize.")
    expect(page.locator(".verdict p")).to_contain_text(report.pipelines[0].advice)


def test_on_a_phone_trouble_comes_first_and_folds_stay_as_the_reader_left_them(page, show):
    def card(name):
        return page.locator(".pipeline", has=page.locator("h3", has_text=name))

    def screens_down(locator):
        return locator.evaluate("it => (it.getBoundingClientRect().top + scrollY) / innerHeight")

    page.set_viewport_size(PHONE)
    verdicts = calm("ended", "idle"), *(calm(f"calm-{n}") for n in range(10)), flat_out("web")
    ecc, sick = finding("GpuEccUncorrected", gpu=13), page.locator(f"#{uuid(13)}")
    show(verdicts, (ecc, late("web")))
    assert screens_down(sick) < min(1.5, screens_down(page.locator(f"#{uuid(0)}")))
    assert texts(page.locator("details[open] > summary h3")) == ["GPU 13", "web"]
    assert page.locator(f"#{uuid(0)}").bounding_box()["height"] < 50
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    expect(card("ended")).to_be_hidden()

    page.get_by_text("11 other pipelines").click()
    card("calm-4").locator("summary").press("Enter")
    sick.locator("summary").click()
    show(verdicts[::-1], (late("web"), replace(ecc, severity="warning")))
    assert texts(page.locator("details[open] > summary h3")) == ["web", "calm-4"]
    assert texts(page.locator(".pipeline h3"))[-1] == "ended"

    page.get_by_role("link", name="GPU 13").click()
    expect(sick.locator(".gpu-findings")).to_be_in_viewport()
    show(verdicts, (*[late("web")] * 6, late("calm-7"), finding("HostSwapping"), ecc))
    expect(sick).to_have_attribute("open", "")
    assert texts(page.locator(".subject:visible")) == ["web", "calm-7", "Memory check", "GPU 13"]
    expect(page.locator(".more > summary")).to_have_text("5 more findings, 5 critical")
    page.get_by_role("link", name="calm-7").click()
    expect(card("calm-7").locator(".flow")).to_be_in_viewport()


def test_an_address_that_names_a_gpu_opens_it(page, show):
    show(anchor=f"#{uuid(15)}")
    expect(page.locator(f"#{uuid(15)} .fact").first).to_be_in_viewport()


def test_right_to_left_names_keep_their_places_in_a_sentence(page, show):
    def left_to_right(selector, *words):
        return page.locator(selector).evaluate(
            """(element, words) => {
                const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
                const [range, lefts] = [new Range(), {}];
                while (walker.nextNode()) for (const word of words) {
                    const node = walker.currentNode, at = node.data.indexOf(word);
                    if (at < 0) continue;
                    range.setStart(node, at);
                    range.setEnd(node, at + word.length);
                    lefts[word] ??= range.getBoundingClientRect().left;
                }
                return Object.keys(lefts).sort((a, b) => lefts[a] - lefts[b]);
            }""",
            words,
        )

    stage, pipeline = "שלב 2 חדש", "תמונות"
    report = Scene().stage(stage, 1, pipe=PIPE._replace(pipeline=pipeline)).play(25).report
    evidence = "They take turns: تغيير 60%, الحجم 40% and \u2069\u202eodd, first second."
    show((replace(report.pipelines[0], evidence=(evidence,)),))
    # The stage's own words read from the right, with its digit between them.
    order = [pipeline, "חדש", "2", "שלב", "bottleneck"]
    assert left_to_right("h1", *order) == order
    page.set_viewport_size({"width": 1050, "height": 800})
    order = ["تغيير", "60%", "الحجم", "40%", "first", "second"]
    assert left_to_right(".evidence", *order) == order


def test_it_works_behind_a_sub_path_with_no_trailing_slash(page, exporter):
    base = f"{exporter.url}/gpus/rack4-17"

    def proxy(route):
        url = route.request.url
        if not url.startswith(base):
            return route.fulfill(status=404)
        return route.fulfill(response=route.fetch(url=exporter.url + url.removeprefix(base)))

    page.route("**/*", proxy)
    page.set_viewport_size(PHONE)
    page.goto(base)
    page.get_by_role("link", name="GpuMemoryHot").click()
    expect(page.locator("pre").first).to_contain_text(f"nvidia-smi -i {uuid(13)}")
    expect(page.locator("main p").last).to_have_css("font-size", "16px")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    page.goto(f"{base}/runbooks")
    page.get_by_role("link", name="Status of rack4-17").click()
    expect(page.locator("#pulse")).to_have_text("Live")
    assert page.url == f"{base}/"
    page.unroute_all(behavior="ignoreErrors")
