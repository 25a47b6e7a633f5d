"""A gRPC server on a Unix socket that speaks the kubelet's own pod-resources definition."""

import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from rig import tools

_PACKAGE = "golang-github-kubernetes-kubelet-dev"
_PROTO = "usr/share/gocode/src/k8s.io/kubelet/pkg/apis/podresources/v1/api.proto"


@cache
def definition():
    """api.proto from Debian's copy of the kubelet's source, compiled by protoc."""

    def compile_proto(folder):
        text = (tools.debian_package(_PACKAGE, "sid") / _PROTO).read_text()
        # The gogo options only name things in Go.
        text = re.sub(r"(?m)^(import|option) .*gogoproto.*$|\[\(gogoproto.*\]", "", text)
        (folder / "api.proto").write_text(text)
        protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "-oapi.pb", "api.proto"]
        subprocess.run(protoc, cwd=folder, check=True)

    compiled = (tools.cached("pod-resources", compile_proto) / "api.pb").read_bytes()
    (file,) = descriptor_pb2.FileDescriptorSet.FromString(compiled).file
    return descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())


def pod(name, *device_ids, namespace="ml", container="main", claims=()):
    devices = {"resource_name": "nvidia.com/gpu", "device_ids": list(device_ids)}
    resources = {
        "name": container,
        "cpu_ids": [2, 3],
        "devices": [devices | {"topology": {"nodes": [{"ID": 1}]}}],
        "dynamic_resources": [{"claim_name": "gpus", "claim_resources": list(claims)}],
    }
    return {"name": name, "namespace": namespace, "containers": [{"name": "sidecar"}, resources]}


class Kubelet:
    """Answers with `pods`, or not at all while `answering` is clear."""

    def __init__(self, socket, *pods):
        self.pods = pods
        self.answering = threading.Event()
        self.answering.set()
        self.calls = 0
        service = definition().services_by_name["PodResourcesLister"]
        method = service.methods_by_name["List"]
        self._response = message_factory.GetMessageClass(method.output_type)
        handler = grpc.unary_unary_rpc_method_handler(
            self._list,
            message_factory.GetMessageClass(method.input_type).FromString,
            self._response.SerializeToString,
        )
        handlers = grpc.method_handlers_generic_handler(service.full_name, {method.name: handler})
        self._server = grpc.server(ThreadPoolExecutor(2), [handlers])
        self._server.add_insecure_port(f"unix:{socket}")
        self._server.start()

    def _list(self, _request, _context):
        self.calls += 1
        self.answering.wait()
        return json_format.ParseDict({"pod_resources": list(self.pods)}, self._response())

    def stop(self):
        self.answering.set()
        self._server.stop(None).wait()
