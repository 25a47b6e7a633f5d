"""Fixtures that every area uses. Each stops what it started."""

import itertools
import os
import shutil
import signal
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from rig import pythons, tools
from rig.exporter import start_serve
from rig.prometheus import Prometheus
from rig.standin import StandIn
from tests.pages import collect_complaints

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# Under `nohup` or `&` these are ignored, and every program that a test starts would inherit that.
# A handler that does nothing is not inherited.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)

# Nor may the caller's terminal shape what those programs print.
os.environ["COLUMNS"] = "80"
for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
    os.environ.pop(name, None)


@pytest.fixture
def stack():
    """`stack.enter_context(process)` stops it when the test ends."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def workdir():
    """A folder whose path is short enough to hold a Unix socket, and that other users can enter."""
    folder = Path(tempfile.mkdtemp(prefix="gv"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def standin(tmp_path):
    """`standin(profile="h100x8", *lines, old=False)` makes a StandIn."""
    numbers = itertools.count()
    return lambda *args, **options: StandIn(tmp_path / f"nvml-{next(numbers)}", *args, **options)


@pytest.fixture
def serve(workdir, stack):
    """`serve(*flags, standin=None, env=None)` starts `gpuvitals serve` in `workdir`.

    A second call is a restart, unless `node` names another set of folders.
    """
    started = []

    def start(*flags, node="", **options):
        started.append(stack.enter_context(start_serve(workdir / node, *flags, **options)))
        return started[-1]

    yield start
    for exporter in started:
        print(exporter.log)  # shown if the test has failed


@pytest.fixture
def prometheus(tmp_path, stack):
    """`prometheus(targets, **options)` starts a Prometheus."""
    numbers = itertools.count()
    return lambda targets, **options: stack.enter_context(
        Prometheus(tmp_path / f"prometheus-{next(numbers)}", targets, **options)
    )


@pytest.fixture(scope="session")
def photographs():
    """A shared folder of seven real photographs: copy them before changing any."""
    return tools.photographs()


@pytest.fixture(
    params=[
        pythons.USUAL,
        pytest.param(pythons.OLDEST, marks=pytest.mark.heavy),
        pytest.param(pythons.NEWEST, marks=pytest.mark.heavy),
    ]
)
def conda_python(request):
    """Each of conda-forge's Pythons. Give it `pythons.ENV`."""
    return pythons.conda_python(request.param)


@pytest.fixture(scope="module")
def browser():
    """Chromium, under Playwright."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=tools.chromium(), args=["--disable-quic"]
        )
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """On a clock that the test can move on. A script error or a dialog fails the test."""
    complaints = []
    with browser.new_page() as page:
        page.clock.install()
        collect_complaints(page, complaints)
        yield page
    assert complaints == []


@pytest.fixture
def open_file(browser):
    """Opens a report from disk, and fails the test on any error, dialog or request."""
    pages, complaints = [], []

    def open_page(path, **options):
        page = browser.new_page(**options)
        collect_complaints(page, complaints)
        page.on("console", lambda said: complaints.append(said.text))
        allowed = (path.as_uri(), "data:")
        page.on("request", lambda r: r.url.startswith(allowed) or complaints.append(r.url))
        page.goto(path.as_uri())
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert complaints == []
