"""A web configuration is read whole and right, or refused by name."""

import codecs
import ssl

import pytest
import yaml

from gpuvitals.settings import SetupError
from gpuvitals.web.access import config
from tests.web.credentials import MUTUAL_TLS, TLS

HASH = "$2b$04$4IiSppKql0flNjMT48ENZ.upKeeiBslcczL6II8qcH7e6rhyrViVq"


def load(site):
    return config.load(site.path, {})


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"basic_auth_user": {"ada": HASH}}, "basic_auth_user is not a known key"),
        ({"basic_auth_users": ["ada"]}, "basic_auth_users must hold keys with values"),
        ({"basic_auth_users": {"ada": "secret"}}, "basic_auth_users.ada is not a bcrypt hash"),
        ({"basic_auth_users": {"ada": None}}, "basic_auth_users.ada is not a bcrypt hash"),
        ({"basic_auth_users": {"a:b": HASH}}, "it has a colon"),
        ({"http_server_config": {"http2": True}}, "http2 is not supported"),
        ({"http_server_config": {"headers": {"Server": "x"}}}, "headers.Server is not a known"),
        ({"http_server_config": {"headers": {"X-Frame-Options": "a\nb"}}}, "one line of ASCII"),
        ({"rate_limit": {"interval": "1s"}}, "rate_limit.burst must be a whole number"),
        ({"rate_limit": {"interval": "soon", "burst": 1}}, "rate_limit.interval is wrong"),
    ],
)
def test_a_bad_section(site, sections, cause):
    with pytest.raises(SetupError, match=cause):
        load(site.write(**sections))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"certfile": "server.pem"}, "tls_server_config.certfile is not a known key"),
        ({"cert_file": None}, "cert_file is missing"),
        ({"cert_file": "absent.pem"}, "cert_file cannot be read: .*absent.pem"),
        ({"cert_file": "web.yml"}, "cert_file is not a PEM file"),
        ({"cert_file": "a\0b"}, "cert_file cannot be read"),
        ({"cert": "text"}, "cannot be given together with cert"),
        ({"key_file": "client.key"}, "key values mismatch"),
        ({"client_ca_file": "ca.pem"}, "no client would be checked"),
        ({"client_auth_type": "RequireAndVerifyClientCert"}, "client_ca_file is missing"),
        (MUTUAL_TLS | {"client_ca_file": "client.key"}, "holds no valid certificate"),
        ({"client_auth_type": "RequireAnyClientCert"}, "RequireAnyClientCert is not supported"),
        (MUTUAL_TLS | {"client_allowed_sans": "one"}, "must be a list"),
        ({"min_version": "TLS10"}, "TLS10 is not supported"),
        ({"min_version": "TLS13", "max_version": "TLS12"}, "is above max_version"),
        ({"cipher_suites": ["TLS_RSA_WITH_RC4_128_SHA"]}, "RC4_128_SHA, which is not supported"),
        ({"curve_preferences": ["X25519"]}, "curve_preferences is not supported"),
    ],
)
def test_bad_tls(site, change, cause):
    with pytest.raises(SetupError, match=cause):
        load(site.write(tls_server_config=TLS | change))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"basic_auth_users:\n\tada: {HASH}", "line 2: not valid YAML"),
        (f"basic_auth_users:\n  ada: {HASH}\nbasic_auth_users:\n", "line 3: .* appears twice"),
        (f"basic_auth_users:\nada: {HASH}", "ada is not a known key"),
        ("basic_auth_users:\n  # ada: removed", "basic_auth_users is empty"),
        ("tls_server_config:\n", "tls_server_config is empty"),
        ("just words", "must hold keys with values"),
        ("a: \udcff", "not text in UTF-8 or UTF-16"),
    ],
)
def test_a_broken_file_is_named_and_its_secrets_are_not(site, content, cause):
    site.path.write_bytes(content.encode(errors="surrogateescape"))
    with pytest.raises(SetupError, match=cause) as refusal:
        load(site)
    assert str(site.path) in str(refusal.value)
    assert HASH not in str(refusal.value)


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_files_saved_on_windows(site, mark, encoding):
    site.write(tls_server_config=MUTUAL_TLS, basic_auth_users={"zoë": HASH})
    for path in site.folder.iterdir():
        path.write_bytes(mark + path.read_text().replace("\n", "\r\n").encode(encoding))
    loaded = load(site)
    assert loaded.users == {"zoë": HASH.encode()}
    assert loaded.tls.requires_client_certificate


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "latin-1", "shift_jis"]
)
def test_pem_files_with_other_text_around_the_blocks(site, encoding):
    site.write(tls_server_config=MUTUAL_TLS)
    for name in ("server.pem", "server.key", "ca.pem"):
        path = site.folder / name
        text = f"subject=Zoë 東京\n{path.read_text()}Gültig bis März\n"
        path.write_bytes(text.encode(encoding, errors="ignore"))
    assert len(load(site).tls.context.get_ca_certs()) == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_pem_files_that_were_joined_with_their_byte_order_marks(site, encoding):
    site.write(tls_server_config=MUTUAL_TLS)
    authority = (site.folder / "ca.pem").read_text()
    site.renew()
    for name, first in (("ca.pem", authority), ("server.pem", "The server's certificate\n")):
        path = site.folder / name
        path.write_bytes(first.encode(encoding) + path.read_text().encode(encoding))
    assert len(load(site).tls.context.get_ca_certs()) == 2


def test_user_names_stay_text(site):
    site.path.write_text(f"basic_auth_users:\n  no: {HASH}\n  007: {HASH}\n")
    assert list(load(site).users) == ["no", "007"]


def test_inline_certificates_versions_and_ciphers(site):
    inline = {
        "cert": (site.folder / "server.pem").read_text(),
        "key": (site.folder / "server.key").read_text(),
        "max_version": "TLS12",
        "cipher_suites": ["TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"],
    }
    site.path.write_text(yaml.safe_dump({"tls_server_config": inline}))
    context = load(site).tls.context
    assert context.minimum_version == context.maximum_version == ssl.TLSVersion.TLSv1_2
    ciphers = [each["name"] for each in context.get_ciphers() if each["protocol"] == "TLSv1.2"]
    assert ciphers == ["ECDHE-ECDSA-AES128-GCM-SHA256"]
