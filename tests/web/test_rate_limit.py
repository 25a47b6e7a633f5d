"""`rate_limit` holds for the status page too, but the page works and costs a scraper nothing."""

import pytest
from playwright.sync_api import expect

from gpuvitals.node_name import node_name
from rig.waiting import wait_for

PATIENCE_MS = 60_000
ONCE_AN_HOUR = {"interval": "1h", "burst": 1}


@pytest.fixture
def limited(serve, site, standin):
    def start(limit):
        site.write(rate_limit=limit)
        return serve(f"--web.config.file={site.path}", standin=standin("rtx4080"))

    return start


def test_each_route_has_its_own_allowance_and_files_need_none(limited):
    exporter = limited(ONCE_AN_HOUR)
    for _ in range(3):
        for path in ("/", "/static/main.js", "/runbooks", "/runbooks/", "/runbooks/GpuDown"):
            assert exporter.get(path).status == 200
        for path in ("/favicon.ico", "/static/absent.js", "/runbooks/Absent"):
            assert exporter.get(path).status == 404
    for path in ("/static/live.json", "/api/v1/gpus", "/api/v1/diagnosis", "/metrics"):
        first, second = exporter.get(path), exporter.get(f"{path}?again")
        assert (first.status, second.status) == (200, 429)
        assert 3000 < int(second.headers["Retry-After"]) <= 3600


def test_a_relaxed_limit_applies_at_once(limited, site):
    exporter = limited(ONCE_AN_HOUR)
    assert [exporter.get("/metrics").status for _ in range(2)] == [200, 429]
    site.write(rate_limit={"interval": "1s", "burst": 1})
    wait_for(lambda: exporter.get("/metrics").status == 200)


def test_pages_show_readings_say_they_are_limited_and_leave_the_scrape(limited, browser, stack):
    exporter = limited(ONCE_AN_HOUR)
    for expected in ([200, 429], [429]):
        page, polls = stack.enter_context(browser.new_page()), []
        page.on("response", lambda r, polls=polls: "live.json" in r.url and polls.append(r.status))
        page.clock.install()
        page.goto(exporter.url)
        notice = page.get_by_role("status")
        expect(notice).to_contain_text("A rate limit slows this page down", timeout=PATIENCE_MS)
        expect(page.locator("h1")).to_be_visible()
        # In ten minutes of the page's time it does not ask again, and does not call it a fault.
        page.clock.run_for("10:00")
        expect(notice).to_contain_text("10 min old. The next update is in 50 min.")
        expect(page.locator("#stale")).to_be_hidden()
        expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
        assert page.title() == f"Rate limited · {node_name()} · gpuvitals"
        assert polls == expected

    page.get_by_role("link", name="Metrics").click()
    expect(page.locator("body")).to_contain_text("gpuvitals_build_info", timeout=PATIENCE_MS)
    assert exporter.get("/metrics").status == 200


def test_the_notice_goes_when_the_limit_does(limited, browser, site):
    exporter = limited({"interval": "2s", "burst": 1})
    with browser.new_page() as page:
        page.clock.install()
        page.goto(exporter.url)
        expect(page.locator("#pulse")).to_have_text("Rate limited", timeout=PATIENCE_MS)
        site.write()

        def live_once_time_has_passed():
            page.clock.fast_forward(2000)
            return page.locator("#pulse").inner_text() == "Live"

        wait_for(live_once_time_has_passed)
        expect(page.get_by_role("status")).to_be_hidden()
