"""Asks a running exporter, which has a minute of history and costs the driver nothing more."""

import base64
import contextlib
import http.client
import json
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from gpuvitals import __version__
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.diagnosis.findings.heat import BLIP_SECONDS
from gpuvitals.diagnosis.report import Report
from gpuvitals.doctor.decode import decode
from gpuvitals.doctor.outcome import OUTAGES, PATIENCE_SECONDS, RETRY_SECONDS, NoAnswer

_LARGEST_REPORT = 32 * 2**20
_T = TypeVar("_T")


class Refused(NoAnswer):
    """The exporter has answered with an error."""

    def __init__(self, exporter: str, response: http.client.HTTPResponse) -> None:
        super().__init__(f"{exporter} answers {_refusal(response)}.")
        self.status = response.status
        retry = response.getheader("Retry-After", "")
        self.wait = int(retry) if retry.isdecimal() else 1


class RunningExporter:
    def __init__(self, url: str, alerts: AlertConfig | None, *, patient: bool) -> None:
        """The exporter judges by `alerts`, or else by its own configuration.

        Raises ValueError for a URL that cannot work. No message repeats its password.
        """
        try:
            parts = self._parts = urlsplit(url if "://" in url else f"http://{url}")
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        # An @ after the address means that the password has a slash which is not percent-encoded.
        if not usable or not url.isprintable() or " " in url or "@" in "".join(parts[2:]):
            hint = "; percent-encode the password" if "@" in url else ""
            raise ValueError(f"not a URL such as http://127.0.0.1:10445{hint}")
        self._address = parts.netloc.rpartition("@")[2]
        # Accept the URL of the metrics too, since that is the one that people know.
        self._prefix = parts.path.rstrip("/").removesuffix("/metrics")
        self._patient = patient
        self._query = ""
        if alerts:
            from gpuvitals import alert_config

            self._query = f"?alerts={alert_config.to_query(alerts)}"
        self.name = f"{parts.scheme}://{self._address}{self._prefix}"
        self.runbooks = f"{self.name}/runbooks"

    def look(self, deadline: float) -> Report:
        """If it is patient, it asks again for a few seconds while a GPU or the driver is down."""
        report = self._fetch_by(deadline)
        # The recovery shows only at the exporter's next refresh.
        seconds = PATIENCE_SECONDS + report.interval_seconds if self._patient else 0
        patience = min(deadline, time.monotonic() + seconds)
        while _may_pass(report) and time.monotonic() + RETRY_SECONDS < patience:
            time.sleep(RETRY_SECONDS)
            with contextlib.suppress(NoAnswer):
                report = self._fetch_by(deadline)
        return report

    def _fetch_by(self, deadline: float) -> Report:
        report: Report = self.get(
            f"/api/v1/diagnosis{self._query}", deadline, partial(decode, Report)
        )
        if self._query and not report.not_judged:
            raise NoAnswer(f"{self.name} is too old to judge by --alerts.config.")
        return report

    def get(self, route: str, deadline: float, parse: Callable[[Any], _T]) -> _T:
        """Fetches on a thread, since a socket's timeout limits no name lookup or slow reply."""
        seconds = max(deadline - time.monotonic(), 0.01)
        reply: Future[_T] = Future()

        def fetch() -> None:
            try:
                reply.set_result(parse(self._fetch(route, seconds)))
            except Exception as error:
                reply.set_exception(error)

        threading.Thread(target=fetch, daemon=True).start()
        try:
            return reply.result(seconds)
        except TimeoutError:
            trouble = "does not answer in time"
        except OSError as error:
            trouble = f"cannot be reached ({error.strerror or error})"
        except (http.client.HTTPException, ValueError):
            trouble = "does not answer as gpuvitals does"
        raise NoAnswer(f"{self.name} {trouble}.")

    def _fetch(self, route: str, timeout: float) -> Any:
        # Not urllib, which would hand the password to a proxy or a redirect.
        parts = self._parts
        kind = (
            http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        )
        headers = {"User-Agent": f"gpuvitals/{__version__}"}
        if parts.username:
            secret = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            headers["Authorization"] = f"Basic {base64.b64encode(secret.encode()).decode()}"
        with contextlib.closing(kind(self._address, timeout=timeout)) as connection:
            connection.request("GET", f"{self._prefix}{route}", headers=headers)
            response = connection.getresponse()
            if response.status != 200:
                raise Refused(self.name, response)
            return json.loads(response.read(_LARGEST_REPORT))


def _refusal(response: http.client.HTTPResponse) -> str:
    """The HTTP status, with the exporter's explanation if it gave one, such as to use HTTPS."""
    status = f"{response.status} {response.reason}"
    if not response.getheader("Content-Type", "").startswith("text/plain"):
        return status
    said = response.read(200).decode(errors="replace").partition("\n")[0].rstrip(".")
    return f"{status}: {said}" if said and response.reason not in said else status


def _may_pass(report: Report) -> bool:
    """Whether the exporter or its worker may just have restarted, so that we should ask again."""
    return report.window_seconds <= BLIP_SECONDS or any(
        finding.alert in OUTAGES for finding in report.findings
    )
