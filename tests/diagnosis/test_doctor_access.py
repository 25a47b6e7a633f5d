"""`gpuvitals doctor` and an exporter that TLS and a password protect."""

import pytest

from rig.exporter import GPUVITALS, start_serve
from rig.processes import Process
from rig.standin import StandIn
from tests.web.credentials import TLS, Site, hashed

pytestmark = pytest.mark.xdist_group("doctor-access")


@pytest.fixture(scope="module")
def protected(tmp_path_factory):
    """The exporter's address, and its authority's certificate."""
    folder = tmp_path_factory.mktemp("d")
    site = Site(folder).write(tls_server_config=TLS, basic_auth_users={"ann": hashed("s3cr@t")})
    with start_serve(
        folder, "--web.config.file", site.path, standin=StandIn(folder, "h100x8")
    ) as exporter:
        yield exporter.address, folder / "ca.pem"


@pytest.mark.parametrize(
    ("start", "trusted", "status", "said"),
    [
        ("https://ann:s3cr%40t@", True, 0, "HEALTHY: Nothing is wrong."),
        ("https://ann:s3cr-wrong@", True, 3, "answers 401 Unauthorized."),
        ("https://ann:s3cr%40t@", False, 3, "certificate verify failed"),
        ("http://", True, 3, "400 Bad Request: This server speaks HTTPS."),
        ("https://127.0.0.1:1/s3cr@", True, 3, "percent-encode the password"),
        ("https://ann:[s3cr]@", True, 3, "percent-encode the password"),
    ],
)
def test_it_gets_in_or_says_why_not_and_never_shows_the_password(
    protected, tmp_path, start, trusted, status, said
):
    address, authority = protected
    env = {"GPUVITALS_URL": start + address} | ({"SSL_CERT_FILE": authority} if trusted else {})
    command = [*GPUVITALS, "doctor", "--source=exporter", "--check=ecc"]
    with Process(command, tmp_path / "log", env) as doctor:
        assert doctor.popen.wait(90) == status
        assert said in doctor.log
        assert "s3cr" not in doctor.log
