"""Turns `tls_server_config` into an SSL context."""

import ctypes
import json
import os
import ssl
from dataclasses import dataclass
from pathlib import Path

from gpuvitals.config_file import FilesRead, Section, read_file

_KEYS = (
    "cert",
    "cert_file",
    "key",
    "key_file",
    "client_ca",
    "client_ca_file",
    "client_auth_type",
    "client_allowed_sans",
    "min_version",
    "max_version",
    "cipher_suites",
    "prefer_server_cipher_suites",
    "curve_preferences",
)
_MFD_CLOEXEC = 1
_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
_AUTH_TYPES = ("NoClientCert", "VerifyClientCertIfGiven", "RequireAndVerifyClientCert")
# Go's names for the TLS 1.2 suites with forward secrecy and authenticated encryption.
_CIPHERS = {
    f"TLS_ECDHE_{signature}_WITH_{standard}": f"ECDHE-{signature}-{openssl}"
    for signature in ("ECDSA", "RSA")
    for standard, openssl in (
        ("AES_128_GCM_SHA256", "AES128-GCM-SHA256"),
        ("AES_256_GCM_SHA384", "AES256-GCM-SHA384"),
        ("CHACHA20_POLY1305_SHA256", "CHACHA20-POLY1305"),
    )
}


@dataclass(frozen=True)
class Tls:
    context: ssl.SSLContext
    requires_client_certificate: bool
    allowed_sans: frozenset[str]


def load_tls(section: Section, folder: Path, files_read: FilesRead) -> Tls | None:
    if not section:
        return None
    section.allow(*_KEYS)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    _choose_protocols(context, section)
    # PEM is ASCII. OpenSSL trips over the rest, such as a byte-order mark between joined files.
    certificate, key, client_ca = (
        _pem(section, name, folder, files_read).encode("ascii", "ignore").decode()
        for name in ("cert", "key", "client_ca")
    )
    for name, content in (("cert_file", certificate), ("key_file", key)):
        if not content:
            raise section.error(name, "is missing")
    _load_key_pair(context, section, f"{certificate}\n{key}")

    auth_type = section.text("client_auth_type") or "NoClientCert"
    allowed_sans = frozenset(section.texts("client_allowed_sans"))
    if auth_type not in _AUTH_TYPES:
        complaint = f"{auth_type} is not supported; use one of {', '.join(_AUTH_TYPES)}"
        raise section.error("client_auth_type", complaint)
    if auth_type == "NoClientCert":
        if client_ca or allowed_sans:
            raise section.error("client_auth_type", "must be set, or no client would be checked")
    else:
        _trust_clients(context, section, client_ca)
    required = auth_type == "RequireAndVerifyClientCert" or bool(allowed_sans)
    return Tls(context, required, allowed_sans)


def _choose_protocols(context: ssl.SSLContext, section: Section) -> None:
    if section.texts("curve_preferences"):
        raise section.error("curve_preferences", "is not supported")
    context.minimum_version = _version(section, "min_version", "TLS12")
    context.maximum_version = _version(section, "max_version", "TLS13")
    if context.minimum_version > context.maximum_version:
        raise section.error("min_version", "is above max_version")
    if suites := section.texts("cipher_suites"):
        if unknown := set(suites).difference(_CIPHERS):
            raise section.error("cipher_suites", f"has {min(unknown)}, which is not supported")
        context.set_ciphers(":".join(_CIPHERS[suite] for suite in suites))
    if not section.flag("prefer_server_cipher_suites", default=True):
        context.options &= ~ssl.OP_CIPHER_SERVER_PREFERENCE


def _version(section: Section, key: str, default: str) -> ssl.TLSVersion:
    name = section.text(key) or default
    if name not in _VERSIONS:
        raise section.error(key, f"{name} is not supported; use TLS12 or TLS13")
    return _VERSIONS[name]


def _pem(section: Section, name: str, folder: Path, files_read: FilesRead) -> str:
    """The text under `name`, or in the file under `name_file`."""
    key = f"{name}_file"
    if not section.text(key):
        return section.text(name)
    if section.text(name):
        raise section.error(key, f"cannot be given together with {name}")
    path = folder / section.text(key)
    try:
        data = read_file(path, files_read)
    except OSError as error:
        raise section.error(key, f"cannot be read: {path}: {error.strerror}") from error
    text = data.decode(json.detect_encoding(data), errors="ignore")
    if "-----BEGIN " not in text:
        raise section.error(key, f"is not a PEM file: {path}")
    return text


def _file_in_memory() -> int:
    """A descriptor. conda-forge builds Python without `os.memfd_create`, so this asks libc."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"tls", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def _load_key_pair(context: ssl.SSLContext, section: Section, pem: str) -> None:
    def refuse_passphrase() -> str:
        raise section.error("key_file", "is protected by a passphrase")

    # The ssl module loads keys from files only, and this one never touches a disk.
    with open(_file_in_memory(), "w", encoding="utf-8") as file:
        file.write(pem)
        file.flush()
        try:
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password=refuse_passphrase)
        except ssl.SSLError as error:
            cause = (error.reason or "not valid PEM").replace("_", " ").lower()
            raise section.error("cert_file", f"and key_file cannot be used: {cause}") from error


def _trust_clients(context: ssl.SSLContext, section: Section, client_ca: str) -> None:
    if not client_ca:
        raise section.error("client_ca_file", "is missing")
    try:
        context.load_verify_locations(cadata=client_ca)
    except (ssl.SSLError, ValueError) as error:
        raise section.error("client_ca_file", "holds no valid certificate") from error
    # Optional in the handshake, so that probes get through; the guard demands it for the rest.
    context.verify_mode = ssl.CERT_OPTIONAL
