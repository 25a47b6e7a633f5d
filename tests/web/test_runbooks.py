"""The runbooks, as browsers and other clients get them."""

import asyncio
import subprocess
import sys
from html.parser import HTMLParser
from urllib.parse import quote, urldefrag, urljoin, urlsplit

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient as Client
from aiohttp.test_utils import TestServer as Server

from gpuvitals import folders
from gpuvitals.catalog.alerts import ALERTS
from gpuvitals.web import runbook_pages, runbooks
from gpuvitals.web.page_headers import STATIC
from rig.standin import uuid

BROWSER = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"


@pytest.fixture
def get():
    """Returns the reply and its text."""

    async def start():
        application = web.Application()
        application.add_routes(runbooks.routes())
        client = Client(Server(application))
        await client.start_server()
        return client

    async def ask(path, accept):
        reply = await client.get(path, headers={"Accept": accept})
        return reply, await reply.text()

    with asyncio.Runner() as runner:
        client = runner.run(start())
        yield lambda path, accept=BROWSER: runner.run(ask(path, accept))
        runner.run(client.close())


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.links, self.ids = [], set()
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.links += [value for name, value in attrs if name in ("href", "src")]
        self.ids |= {value for name, value in attrs if name == "id"}


@pytest.mark.parametrize("index", ["/runbooks", "/runbooks/"])
def test_every_link_works_behind_a_sub_path_and_the_index_leads_to_every_runbook(get, index):
    base = "http://proxy.example/gpus/7"
    pages, waiting, links = {}, [base + index], set()
    while waiting:
        if (url := waiting.pop()) in pages:
            continue
        reply, text = get(url.removeprefix(base))
        assert (reply.status, reply.content_type) == (200, "text/html"), url
        pages[url] = Page(text)
        found = {urldefrag(urljoin(url, link)) for link in pages[url].links}
        assert (f"{base}/", "") in found, f"{url} has no way back"
        waiting += [link for link, _ in found if link.startswith(f"{base}/runbooks/")]
        links |= found

    files = {f"{base}/", *(f"{base}/static/{path.name}" for path in STATIC.iterdir())}
    assert {link for link, _ in links} <= files | pages.keys()
    anchors = [(link, anchor) for link, anchor in links if anchor]
    assert anchors
    assert [each for each in anchors if each[1] not in pages[each[0]].ids] == []
    assert {f"{base}/runbooks/{name}" for name in ALERTS} <= pages.keys()


def test_a_page_of_the_manual_is_named_in_place_of_its_link(get):
    _, text = get("/runbooks/GpuMissing")
    assert "the node should have (see docs/hardware.md in" in text


@pytest.mark.parametrize("accept", ["*/*", "text/plain", "text/markdown, text/html;q=0", ""])
def test_other_clients_get_the_file_as_it_is(get, accept):
    reply, text = get(f"/runbooks/GpuDown.md?uuid={uuid(3)}", accept)
    assert text == (folders.runbooks() / "GpuDown.md").read_text()
    assert (reply.content_type, reply.headers["Vary"]) == ("text/plain", "Accept")
    assert "- [GpuDown](./runbooks/GpuDown.md)\n" in get("/runbooks", accept)[1]


def test_the_uuid_is_filled_in_and_passed_on(get):
    reply, text = get(f"/runbooks/GpuXidSuspect.md?uuid={uuid(3)}")
    assert reply.headers["Vary"] == "Accept"
    assert f"nvidia-smi -i {uuid(3)} -q" in text
    assert f"<code>gpuvitals ack {uuid(3)}</code>" in text
    assert ("GpuDown.md", f"uuid={uuid(3)}", "mitigation") in [
        urlsplit(link)[2:] for link in Page(text).links
    ]


@pytest.mark.parametrize(
    "given", [f"{uuid(3)}; reboot", f"{uuid(3)}\n", f"$(id){uuid(3)}", "GPU-a", "<b>", "0", ""]
)
def test_anything_but_a_uuid_is_ignored(get, given):
    assert get(f"/runbooks/GpuDown?uuid={quote(given)}")[1] == get("/runbooks/GpuDown")[1]


def test_an_unknown_name_gets_the_index(get):
    reply, text = get("/runbooks/GpuDwon")
    assert reply.status == 404
    assert "../runbooks/GpuDown" in Page(text).links


def test_markup_in_a_runbook_or_in_the_nodes_name_stays_text(tmp_path, monkeypatch):
    monkeypatch.setenv("NODE_NAME", "<i id=node>")
    path = tmp_path / "Odd.md"
    path.write_text("<div id=block></div>\n\nSome <b id=inline>text</b>.\n")
    text = runbook_pages.runbook(path, None)
    assert (Page(text).ids, text.count("&lt;i id=node&gt;")) == (set(), 1)


def test_the_markdown_library_is_not_loaded_until_it_is_needed():
    script = "import sys, gpuvitals.web.app; sys.exit('markdown_it' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
