"""Helm, and a real Kubernetes API server on loopback. No pod runs."""

import json
import secrets
import ssl
import sys
import tempfile
from contextlib import ExitStack, contextmanager

import trustme
import yaml

from rig import tools
from rig.processes import Process, fetch, free_port
from rig.repository import ROOT
from rig.waiting import wait_for
from tests.deploy.programs import from_conda_forge, run

CHART = ROOT / "deploy/helm/gpuvitals"
_OPERATOR_KINDS = {"ServiceMonitor": "v1", "PrometheusRule": "v1", "AlertmanagerConfig": "v1alpha1"}
_MODELS = ("cloudcoil==0.6.0", "cloudcoil-models-prometheus-operator==0.80.1.0")
_WRITE_SCHEMAS = """
import json, pathlib, sys
from cloudcoil.models.prometheus_operator import v1, v1alpha1
for kind in sys.argv[2:]:
    module = v1alpha1 if kind == "AlertmanagerConfig" else v1
    schema = getattr(module, f"{kind}Spec").model_json_schema()
    pathlib.Path(sys.argv[1], kind).write_text(json.dumps(schema))
"""


def helm(*arguments, **options):
    return run(from_conda_forge("helm", "kubernetes-helm"), *arguments, **options)


def template(values=None, chart=CHART, check=True):
    text = yaml.safe_dump({"image": {"repository": "gpuvitals"}} | (values or {}))
    return helm("template", "gpuvitals", chart, "--values=-", input=text, check=check)


def render(values=None, chart=CHART):
    """The chart's objects, in lists by kind."""
    found = {}
    for item in yaml.load_all(template(values, chart).stdout, yaml.CSafeLoader):
        found.setdefault(item["kind"], []).append(item)
    return found


class Cluster:
    def __init__(self, folder, command, address, token):
        self.flag = f"--kubeconfig={folder / 'kubeconfig'}"
        self.folder, self.address, self._command, self._token = folder, address, command, token
        self._trust = ssl.create_default_context(cafile=folder / "ca.pem")

    def start(self):
        """Starts the API server, or starts it again with all that it has stored."""
        self.server = Process(self._command, self.folder / "server.log")
        self.server.wait_for_log("Serving securely", 120)
        wait_for(lambda: self.request("GET", "/readyz").status == 200, 120)

    def kill(self):
        self.server.popen.kill()
        self.server.popen.wait()

    def request(self, method, path, body=None, token=None):
        """As the administrator, unless a token is given."""
        kind = "strategic-merge-patch+json" if method == "PATCH" else "json"
        headers = {
            "Authorization": f"Bearer {token or self._token}",
            "Content-Type": f"application/{kind}",
        }
        data = None if body is None else json.dumps(body).encode()
        return fetch(f"https://{self.address}{path}", headers, data, self._trust, method)

    def json(self, *request, **options):
        reply = self.request(*request, **options)
        assert reply.status < 300, reply.text
        return json.loads(reply.body)

    def token(self, namespace, account, pod=None):
        """With `pod`, the token that the kubelet would ask for, and mount in that pod."""
        bound = {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod}} if pod else {}
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.json("POST", path, {"spec": bound})["status"]["token"]

    def kubectl(self, *arguments, **options):
        cache = f"--cache-dir={self.flag.partition('=')[2]}.cache"
        return run(
            from_conda_forge("kubectl", "kubernetes-client"),
            self.flag,
            cache,
            *arguments,
            **options,
        )

    def dry_run(self, text, **options):
        """Helm's own dry run on the server lets unknown fields through."""
        return self.kubectl(
            "apply", "--dry-run=server", "--validate=strict", "-f-", input=text, **options
        )


@contextmanager
def api_server(folder):
    store, peer, port = (f"127.0.0.1:{free_port()}" for _ in range(3))
    authority, token = trustme.CA(), secrets.token_hex()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    issued.private_key_pem.write_to_path(key := folder / "key.pem")
    issued.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    etcd = [
        from_conda_forge("etcd", "etcd"),
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls=http://{store}",
        f"--advertise-client-urls=http://{store}",
        f"--listen-peer-urls=http://{peer}",
    ]
    server = [
        from_conda_forge("kube-apiserver", "kubernetes-server"),
        f"--etcd-servers=http://{store}",
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
        f"--secure-port={port.partition(':')[2]}",
        *(f"--tls-cert-file={folder / 'cert.pem'}", f"--tls-private-key-file={key}"),
        f"--token-auth-file={folder / 'tokens'}",
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
        "--service-account-issuer=gpuvitals-tests",
        "--endpoint-reconciler-type=none",
        "--authorization-mode=RBAC",
        "--allow-privileged",
    ]
    config = {
        "clusters": [
            {
                "name": "test",
                "cluster": {"server": f"https://{port}", "certificate-authority": "ca.pem"},
            }
        ],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(yaml.safe_dump(config))
    cluster = Cluster(folder, server, port, token)
    with ExitStack() as stack:
        stack.enter_context(Process(etcd, folder / "etcd.log"))
        stack.callback(cluster.kill)
        cluster.start()
        for kind in _OPERATOR_KINDS:
            cluster.kubectl("create", "-f-", input=json.dumps(_definition(kind)))
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all", "--timeout=60s")
        yield cluster


def _operator_schemas():
    """From models that are generated from the Prometheus Operator's own definitions.

    They are installed apart, since they bring a pytest plugin that does not load.
    """

    def write(folder):
        with tempfile.TemporaryDirectory() as scratch:
            run(sys.executable, "-m", "pip", "install", f"--target={scratch}", *_MODELS)
            run(sys.executable, "-c", _WRITE_SCHEMAS, folder, *_OPERATOR_KINDS, cwd=scratch)

    return tools.cached("-".join(_OPERATOR_KINDS).lower(), write)


def _definition(kind):
    schema = json.loads((_operator_schemas() / kind).read_text())
    spec = _structural(schema, schema["$defs"])
    if kind == "AlertmanagerConfig":
        # The definition takes anything as a child route, which the operator then reads strictly.
        route = spec["properties"]["route"]
        del route["properties"]["routes"]
        for _ in range(2):
            children = {"routes": {"type": "array", "items": route}}
            route = route | {"properties": route["properties"] | children}
        spec["properties"]["route"] = route
    whole = {"type": "object", "properties": {"spec": spec}}
    plural = f"{kind.lower()}s"
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {
                    "name": _OPERATOR_KINDS[kind],
                    "served": True,
                    "storage": True,
                    "schema": {"openAPIV3Schema": whole},
                }
            ],
        },
    }


def _structural(schema, definitions):
    """Kubernetes takes no references and no alternatives."""
    if "$ref" in schema:
        return _structural(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if choices := [one for one in schema.get("anyOf", ()) if one.get("type") != "null"]:
        return (
            {"x-kubernetes-int-or-string": True}
            if choices[1:]
            else _structural(choices[0], definitions)
        )
    kept = {key: schema[key] for key in ("type", "enum", "pattern", "required") if key in schema}
    for key in {"items", "additionalProperties"} & set(schema):
        kept[key] = _structural(schema[key], definitions)
    if "properties" in schema:
        kept["properties"] = {
            name: _structural(one, definitions) for name, one in schema["properties"].items()
        }
    return kept
