"""TLS, client certificates and passwords, on the real exporter."""

import http.client
from contextlib import closing

import pytest
import trustme

from rig.processes import fetch
from rig.waiting import wait_for
from tests.web.credentials import MUTUAL_TLS, TLS, basic, hashed

ROUTES = ("/", "/metrics", "/api/v1/gpus", "/api/v1/diagnosis", "/runbooks/GpuDown", "/absent")
PROBES = ("/-/healthy", "/-/ready")
ADA = basic("ada", "secret")


def statuses(exporter, paths, *arguments, **options):
    return {exporter.get(path, *arguments, **options).status for path in paths}


def test_passwords_guard_every_route_but_the_probes(serve, site):
    long = "päss:" * 20
    users = {"ada": hashed("secret"), "zoë": hashed(long.encode()[:72].decode())}
    exporter = serve(*site.write(basic_auth_users=users).flags)
    assert statuses(exporter, ROUTES) == {401}
    assert statuses(exporter, PROBES) == {200}
    assert exporter.get("/metrics", ADA).status == 200
    assert exporter.get("/metrics", basic("zoë", long)).status == 200
    for wrong in (
        basic("ada", "wrong"),
        basic("ada", ""),
        basic("ada", "secret\0"),
        basic("zoë", "secret"),
        basic("nobody", "secret"),
        {"Authorization": "Basic not base64 é"},
        {"Authorization": "Bearer secret"},
    ):
        assert exporter.get("/metrics", wrong).status == 401
    assert exporter.get("/-/ready/../../metrics").status == 401


def test_client_certificates_guard_every_route_but_the_probes(serve, site):
    tls = MUTUAL_TLS | {"client_allowed_sans": ["prometheus.example"]}
    exporter = serve(*site.write(tls_server_config=tls).flags)
    assert exporter.get("/metrics", context=site.context("prometheus.example")).status == 200
    assert statuses(exporter, ROUTES, context=site.context()) == {403}
    assert statuses(exporter, ROUTES, context=site.context("other.example")) == {403}
    assert statuses(exporter, PROBES, context=site.context()) == {200}
    assert {fetch(f"http://{exporter.address}{path}").status for path in ROUTES} == {400}
    with pytest.raises((OSError, http.client.HTTPException)):
        exporter.get("/metrics", context=site.context("prometheus.example", trustme.CA()))


def test_plain_http_is_refused_whatever_scheme_the_request_names(serve, site):
    exporter = serve(*site.write(tls_server_config=TLS).flags)
    with closing(http.client.HTTPConnection(exporter.address)) as plain:
        plain.request("GET", f"{exporter.url}/metrics")
        assert plain.getresponse().status == 400


@pytest.mark.parametrize("version", [2, 3])
def test_prometheus_scrapes_through_all_of_them(serve, site, prometheus, version):
    site.write(tls_server_config=MUTUAL_TLS, basic_auth_users={"ada": hashed("secret")})
    exporter = serve(*site.flags)
    files = {"ca_file": "ca.pem", "cert_file": "client.pem", "key_file": "client.key"}
    job = {
        "scheme": "https",
        "tls_config": {key: str(site.folder / name) for key, name in files.items()},
        "basic_auth": {"username": "ada", "password": "secret"},
    }
    server = prometheus([exporter], version=version, job=job)
    assert server.query_until("gpuvitals_build_info and on (instance) up == 1")


def test_a_changed_password_applies_without_a_restart(serve, site):
    exporter = serve(*site.write(basic_auth_users={"ada": hashed("secret")}).flags)
    assert exporter.get("/metrics", ADA).status == 200
    site.write(basic_auth_users={"ada": hashed("another")})
    wait_for(lambda: exporter.get("/metrics", basic("ada", "another")).status == 200)
    assert exporter.get("/metrics", ADA).status == 401


def test_changed_certificates_apply_to_open_connections_too(serve, site):
    exporter = serve(*site.write(tls_server_config=MUTUAL_TLS).flags)
    kept = http.client.HTTPSConnection(exporter.address, context=site.context("old.example"))

    def status_on_the_open_connection():
        kept.request("GET", "/metrics")
        with kept.getresponse() as response:
            response.read()
            return response.status

    assert status_on_the_open_connection() == 200
    site.renew()
    renewed = site.context("new.example")
    wait_for(lambda: exporter.get("/metrics", context=renewed).status == 200)
    assert status_on_the_open_connection() == 307
    assert kept.sock is None


def test_it_never_falls_open(serve, site):
    site.write(tls_server_config=TLS, basic_auth_users={"ada": hashed("secret")})
    exporter, context = serve(*site.flags), site.context()
    for damage, cause in (
        ((site.folder / "server.key").unlink, "key_file cannot be read"),
        (lambda: site.path.write_text("basic_auth_users: ["), "not valid YAML"),
        (lambda: site.path.write_text(""), "turning off TLS and passwords needs a restart"),
        (site.path.unlink, "cannot read it"),
    ):
        damage()

        def refused_and_logged(cause=cause):
            if exporter.get("/metrics", context=context).status != 401:
                pytest.fail("served without a password")
            return cause in exporter.log

        wait_for(refused_and_logged)
        assert exporter.get("/metrics", ADA, context=context).status == 200
    site.renew()
    site.write(tls_server_config=TLS, basic_auth_users={"ada": hashed("secret")})
    wait_for(lambda: exporter.get("/metrics", ADA, context=site.context()).status == 200)


def test_headers_and_the_rate_limit(serve, site):
    site.write(
        basic_auth_users={"ada": hashed("secret")},
        http_server_config={"http2": False, "headers": {"X-Frame-Options": "deny"}},
        rate_limit={"interval": "1h", "burst": 2},
    )
    exporter = serve(*site.flags)
    replies = [exporter.get("/metrics", headers) for headers in (None, None, None, ADA, ADA, ADA)]
    assert [reply.status for reply in replies] == [401, 401, 401, 200, 200, 429]
    assert {reply.headers["X-Frame-Options"] for reply in replies} == {"deny"}
    assert statuses(exporter, PROBES) == {200}
