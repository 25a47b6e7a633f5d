"""OpenShift's SCC kind for a plain API server, from Debian's copy of its Go types."""

import re

from rig import tools

_TYPES = "usr/share/gocode/src/github.com/openshift/api/security/v1/types.go"
_SCALARS = {"bool": "boolean", "int32": "integer", "int64": "integer"}


def constraints_definition():
    source = (tools.debian_package("golang-github-openshift-api-dev", "sid") / _TYPES).read_text()
    kind = "SecurityContextConstraints"
    version = {"name": "v1", "served": True, "storage": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}.security.openshift.io"},
        "spec": {
            "group": "security.openshift.io",
            "scope": "Cluster",
            "names": {"kind": kind, "plural": kind.lower()},
            "versions": [version | {"schema": {"openAPIV3Schema": _schema(kind, source)}}],
        },
    }


def _schema(name, source):
    name = name.lstrip("*")
    if name.startswith("[]"):
        return {"type": "array", "items": _schema(name[2:], source)}
    if struct := re.search(rf"(?ms)^type {name} struct {{$(.*?)^}}", source):
        fields = re.findall(r'(?m)^\t\w+ +(\S+) +`json:"(?!metadata)(\w+)(,omitempty)?"', struct[1])
        return {
            "type": "object",
            "properties": {key: _schema(kind, source) for kind, key, _ in fields},
            "required": [key for _, key, optional in fields if not optional],
        }
    if choices := re.findall(rf'(?m)^\t\w+ +{name} += "(.+)"', source):
        return {"type": "string", "enum": choices}
    return {"type": _SCALARS.get(name, "string")}
