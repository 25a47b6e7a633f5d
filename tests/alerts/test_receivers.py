"""What a real Alertmanager sends to PagerDuty, Slack and e-mail, each played by a local server."""

import base64
import email
import email.policy
import json
import socketserver
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pytest

from rig.alertmanager import Alertmanager
from rig.waiting import wait_for
from tests.alerts.shipped import alertmanager_config

pytestmark = pytest.mark.xdist_group("receivers")

LINKS = {"runbook_url": "http://localhost/book.md", "dashboard_url": "http://localhost/d?a=1&b=2"}
LINK_LINES = "Runbook: http://localhost/book.md\nDashboard: http://localhost/d?a=1&b=2"


class Api(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received.append(body | {"path": self.path})
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


class Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        replies = {b"EHLO": b"250-test\r\n250 AUTH PLAIN", b"AUTH": b"235 ok", b"QUIT": b"221 ok"}
        self.wfile.write(b"220 test\r\n")
        for line in self.rfile:
            if line.startswith(b"AUTH"):
                password = base64.b64decode(line.split()[2]).split(b"\0")[2].decode()
            if line.startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                data = b"".join(iter(self.rfile.readline, b".\r\n"))
                mail = email.message_from_bytes(data, policy=email.policy.default)
                text = mail.get_body().get_content().replace("\r\n", "\n")
                self.server.received.append(
                    {"subject": mail["Subject"], "text": text, "password": password}
                )
            self.wfile.write(replies.get(line[:4], b"250 ok") + b"\r\n")


@contextmanager
def serving(handler):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.received, server.daemon_threads = [], True
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def paging(tmp_path_factory):
    """Sends every page to all three."""
    folder = tmp_path_factory.mktemp("receivers")
    with ExitStack() as stack:
        pagerduty, slack, smtp = (stack.enter_context(serving(each)) for each in (Api, Api, Smtp))
        (folder / "pagerduty-routing-key").write_text("routing-key\n")
        (folder / "slack-webhook-url").write_text(f"http://{slack.address}/hook\n")
        (folder / "smtp-password").write_text("smtp-secret")
        config = alertmanager_config(
            SimpleNamespace(url=f"http://{pagerduty.address}/unused"),
            factor=300,
            edit=lambda text: text.replace("/etc/alertmanager/secrets", str(folder)).replace(
                "smtp.example.com:587", smtp.address
            ),
        )
        config["global"] = {
            "pagerduty_url": f"http://{pagerduty.address}/",
            "smtp_require_tls": False,
        }
        pages = config["route"]["routes"][0] | {"matchers": [], "continue": True}
        names = "pagerduty", "slack", "email"
        config["route"]["routes"] = [pages | {"receiver": name} for name in names]
        alertmanager = stack.enter_context(Alertmanager(folder, config))

        def send(alerts, about):
            """The three messages whose title has this text."""
            alertmanager.post(alerts)
            return [
                wait_for(lambda it=server: [m for m in it.received if about in str(m)])[-1]
                for server in (pagerduty, slack, smtp)
            ]

        send.alertmanager = alertmanager
        yield send


def alert(name, annotations, **labels):
    labels = {"alertname": name, "severity": "critical", "simulated": "false"} | labels
    return {"labels": labels, "annotations": LINKS | annotations}


def test_a_page_reads_the_same_everywhere_and_secrets_come_from_files(paging):
    said = {"summary": "No answer.", "description": "GPU 1 is down.", "xids": "Last Xid: 79"}
    said["gpus"] = "GPU 1 is GPU-1f, serial 7"
    lost = alert("GpuDown", said, instance="node-1", gpu="1", cluster="east")
    title = "[CRITICAL] GpuDown on node-1 (east)"
    text = f"GpuDown: No answer.\nGPU 1 is down.\n{said['gpus']}\nLast Xid: 79\n{LINK_LINES}"

    pagerduty, slack, mail = paging([lost], about=title)
    assert pagerduty["routing_key"] == "routing-key"
    assert pagerduty["payload"]["summary"] == title
    assert pagerduty["payload"]["severity"] == "critical"
    assert pagerduty["payload"]["custom_details"]["firing"].strip() == text
    assert [link["href"] for link in pagerduty["links"]] == list(LINKS.values())
    assert slack["path"] == "/hook"
    assert (slack["attachments"][0]["title"], slack["attachments"][0]["text"].strip()) == (
        title,
        text,
    )
    assert (mail["subject"], mail["text"].strip(), mail["password"]) == (title, text, "smtp-secret")

    ended = lost | {"startsAt": "2020-01-01T00:00:00Z", "endsAt": "2020-01-01T00:01:00Z"}
    resolved, _, mail = paging([ended], about="[RESOLVED] GpuDown on node-1 (east)")
    assert (resolved["event_action"], resolved["dedup_key"]) == ("resolve", pagerduty["dedup_key"])
    assert mail["text"].strip() == "Resolved: GpuDown on node-1, GPU 1"


def test_users_names_stay_text_and_a_drill_says_so(paging):
    name = "<!channel> & サムネ"
    said = {"summary": "Slow.", "description": f"{name} is slow.", "verdict": "Add workers."}
    slow = alert("StageP99LatencyHigh", said, pipeline=name, simulated="true")
    _, slack, mail = paging([slow], about="SIMULATED")
    assert mail["subject"] == f"[CRITICAL, SIMULATED] StageP99LatencyHigh in {name}"
    assert f"\n{name} is slow.\nAdd workers.\n" in mail["text"]
    assert "&lt;!channel&gt; &amp; サムネ is slow." in slack["attachments"][0]["text"]
    assert "<!channel>" not in str(slack)


def test_a_large_group_is_cut_short(paging):
    hung = [alert("GpuJobHung", {"summary": "Hung."}, instance=f"node-{n}") for n in range(25)]
    *_, mail = paging(hung, about="[CRITICAL] GpuJobHung and 24 more")
    assert mail["text"].count("GpuJobHung: Hung.") == 10
    assert mail["text"].strip().endswith(f"And 15 more: {paging.alertmanager.url}")
