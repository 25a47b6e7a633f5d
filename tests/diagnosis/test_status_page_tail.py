"""The slow items on the status page, in Chromium, from a report that each test writes."""

from dataclasses import asdict, replace

import pytest
from playwright.sync_api import expect

from gpuvitals.diagnosis.report import Code, Finding, ItemView, StepView, Tail
from rig.exporter import start_serve
from rig.scenes import PIPE, Scene
from rig.standin import StandIn

pytestmark = pytest.mark.xdist_group("status-page")
expect.set_options(timeout=60_000)

MARKUP = "<img src=x onerror=alert(1)><b id=planted>\"'&amp;"
REPORT = Scene().stage("parse", 0.1).stage("render", 0.3).play(25).report
CLEAR = replace(REPORT.pipelines[0], state="clear", summary="No bottleneck.")
LATE = Finding(
    severity="critical",
    alert="PipelineP99LatencyHigh",
    check="pipelines",
    uuid=None,
    labels=PIPE._asdict(),
    summary="photos misses its p99 objective.",
    next_step="See its verdict.",
    runbook="/runbooks/PipelineP99LatencyHigh",
)


def step(name, start, seconds, kind="stage", **more):
    return StepView(kind=kind, name=name, start=start, seconds=seconds, **more)


def item(seconds, cause, trace_id, age=12):
    steps = (
        step("parse", 0, 0.01, size=48e6),
        step("parsed", 0.01, 0.04, "queue", size=30, excess=0.035, cause="queue"),
        step("render", 0.05, seconds - 0.05, excess=seconds - 0.06, cause=cause),
        step("refill", 0.06, 0.1),
    )
    ended = REPORT.timestamp - age
    return ItemView(seconds=seconds, steps=steps, trace_id=trace_id, timestamp=ended, cause=cause)


USUAL = ItemView(
    seconds=0.03,
    steps=(
        step("parse", 0, 0.01, size=2e6),
        step("cached", 0.01, 0.005),
        step("parsed", 0.015, 0.005, "queue", size=0),
        step("render", 0.02, 0.01),
    ),
)
TAIL = Tail(
    cause="wait",
    stage="render",
    share=0.8,
    code=(
        Code(function="refill_cache", file="app.py", line=12, calls=None, stage="render", share=1),
    ),
    summary="Slow items wait 150 ms in refill_cache (app.py:12).",
    advice="Refill it in the background.",
    slowest=(item(0.4, "gc", "aa"), item(0.2, "wait", "bb"), item(0.18, "wait", "cc")),
    usual=USUAL,
    slow_items=40,
    causes={"wait": 0.8, "gc": 0.2},
)


@pytest.fixture(scope="module")
def exporter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("d")
    with start_serve(folder, standin=StandIn(folder, "rtx4080")) as exporter:
        yield exporter


@pytest.fixture
def show(page, exporter):
    """Gives the page's pipeline a tail, and waits until it has been drawn."""
    data = exporter.json("/static/live.json")
    page.route("**/live.json", lambda route: route.fulfill(json=data))

    def show(tail, findings=(LATE,), **changes):
        verdict = replace(CLEAR, tail=tail, **changes)
        data["diagnosis"] = asdict(replace(REPORT, pipelines=(verdict,), findings=findings))
        if tail is None:  # As from an older exporter.
            del data["diagnosis"]["pipelines"][0]["tail"]
        data["version"] += "+"
        if page.url == "about:blank":
            page.goto(exporter.url)
        else:
            page.clock.fast_forward(1000)
        expect(page.locator("#version")).to_have_text(f"gpuvitals {data['version']}")

    return show


def bars(page):
    """By row, where each bar starts and ends, as shares of its track."""
    return page.locator(".step").evaluate_all(
        """rows => Object.fromEntries(rows.map(row => {
            const track = row.querySelector(".track").getBoundingClientRect();
            const share = x => (x - track.left) / track.width;
            const spans = [...row.querySelectorAll("i")].map(bar => {
                const { left, right } = bar.getBoundingClientRect();
                return [bar.className, [share(left), share(right)]];
            });
            return [row.querySelector(".label").firstChild.textContent, Object.fromEntries(spans)];
        }))"""
    )


def test_the_slow_item_of_the_tails_cause_stands_beside_the_usual_one(page, show):
    show(TAIL)
    expect(page.locator(".sentence b")).to_have_text(TAIL.summary)
    expect(page.locator(".sentence")).to_contain_text(TAIL.advice)
    expect(page.locator(".compared")).to_contain_text("waiting 80%, garbage collection 20%")
    assert page.locator(".about > span").all_inner_texts() == ["Trace bb", "Ended 12 s ago"]
    assert [" ".join(row.split()) for row in page.locator(".step").all_inner_texts()] == [
        "Whole item 200 ms 30 ms",
        "parse 10 ms 10 ms size 48 million, usually 2 million",
        "cached – 5 ms",
        "parsedqueue 40 ms 5 ms 30 ahead, usually 0",
        "render 150 ms 10 ms +140 ms waiting",
        "refill 100 ms –",
    ]
    expect(page.locator(".marked .label")).to_have_text("render")
    assert bars(page)["render"] == {
        "slow": pytest.approx([0.25, 1], abs=0.01),
        "usual": pytest.approx([0.1, 0.15], abs=0.01),
    }
    expect(page.locator(".tail .code li")).to_contain_text("refill_cache app.py:12")


def test_a_picked_item_stays_through_refreshes_until_the_tail_ends(page, show):
    trace = page.locator(".about code")
    show(TAIL)
    page.get_by_role("button", name="180 ms").click()
    expect(trace).to_have_text("cc")

    moved = item(0.18, "wait", "cc", age=12.001)
    show(replace(TAIL, slowest=(item(0.5, "wait", "dd"), *TAIL.slowest[:2], moved)))
    expect(trace).to_have_text("cc")
    expect(page.get_by_role("button")).to_have_count(4)

    displaced = replace(TAIL, slowest=(item(0.6, "wait", "ee"), item(0.5, "wait", "dd")))
    show(displaced)
    expect(page.get_by_role("button", pressed=True)).to_contain_text("180 ms")
    page.get_by_role("button", name="500 ms").press("Enter")
    expect(trace).to_have_text("dd")
    expect(page.get_by_role("button")).to_have_count(2)

    show(None)
    expect(page.locator(".tail")).to_have_count(0)
    show(displaced)
    expect(trace).to_have_text("ee")


def test_a_late_pipeline_with_no_bottleneck_is_headed_by_its_cause(page, show):
    title, pill = page.locator("h1"), page.locator(".pipeline .pill")
    answers = page.locator(".questions b")
    show(TAIL)
    expect(title).to_have_text("In photos, slow items wait 150 ms in refill_cache (app.py:12).")
    expect(page.locator(".verdict p")).to_have_text(TAIL.advice)
    expect(pill).to_have_text("Slow items: waiting")
    expect(answers).to_have_text(["No", "No", "Yes"])

    show(replace(TAIL, cause="gpu"))
    expect(answers).to_have_text(["Yes", "No", "It is late"])
    show(replace(TAIL, cause="unknown"))
    expect(title).to_have_text(LATE.summary)
    show(TAIL, state="bottleneck", bottleneck="render", bound="cpu", summary="render limits it.")
    expect(title).to_have_text("In photos, render limits it.")
    show(TAIL, findings=())
    expect(title).to_have_text("Nothing is wrong.")
    expect(pill).to_have_text("No bottleneck")
    expect(page.locator(".waterfall")).to_be_visible()


def test_any_tail_fits_a_phone_and_its_names_stay_text(page, show):
    page.set_viewport_size({"width": 360, "height": 740})
    for seconds, tick in (100e-6, "50 µs"), (420, "2 min"):
        # The untimed step came in pieces, so its start and its sum reach past the item's end.
        steps = (
            *(step(f"{MARKUP}{n}", n * seconds / 23, seconds / 1e4) for n in range(23)),
            step("(untimed)", 0.9 * seconds, seconds / 2, "untimed", excess=seconds / 3),
        )
        slow = ItemView(seconds=seconds, steps=steps, trace_id=MARKUP * 3)
        show(replace(TAIL, stage=MARKUP, summary=MARKUP, slowest=(slow,) * 10, usual=None))
        expect(page.locator(".axis .track span").nth(1)).to_have_text(tick)
        spans = [bar["slow"] for bar in bars(page).values()]
        assert len(spans) == 25
        assert all(0 <= start < end <= 1.001 for start, end in spans)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.locator("main img, #planted").count() == 0

    show(Tail(cause="unknown", summary="Too few slow items.", advice="Wait for more."))
    expect(page.locator(".sentence b")).to_have_text("Too few slow items.")
    expect(page.locator(".waterfall, .picker, .tail .code")).to_have_count(0)
