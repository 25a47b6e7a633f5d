"""One call to the kubelet's pod-resources API, v1.

Importing this loads gRPC, which adds about 15 MiB of resident memory (Rss in smaps_rollup, with 110
pods and grpcio 1.86 on x86-64). So it is imported only once the kubelet's socket exists.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import Message

from gpuvitals.sources.workloads.devices import Allocation, Container

METHOD = "/v1.PodResourcesLister/List"
DRA_DRIVER = "gpu.nvidia.com"

# The fields that we read: (name, number, type), where a list means a repeated field. Declared here
# because generated code would tie us to one release of protobuf.
MESSAGES: dict[str, list[tuple[str, int, str | list[str]]]] = {
    "ListPodResourcesResponse": [("pod_resources", 1, ["PodResources"])],
    "PodResources": [
        ("name", 1, "string"),
        ("namespace", 2, "string"),
        ("containers", 3, ["ContainerResources"]),
    ],
    "ContainerResources": [
        ("name", 1, "string"),
        ("devices", 2, ["ContainerDevices"]),
        ("dynamic_resources", 5, ["DynamicResource"]),
    ],
    "ContainerDevices": [("device_ids", 2, ["string"])],
    "DynamicResource": [("claim_resources", 4, ["ClaimResource"])],
    "ClaimResource": [
        ("cdi_devices", 1, ["CDIDevice"]),
        ("driver_name", 2, "string"),
        ("device_name", 4, "string"),
    ],
    "CDIDevice": [("name", 1, "string")],
}

_OPTIONS = (
    ("grpc.default_authority", "localhost"),
    ("grpc.max_receive_message_length", 16 << 20),
    # A shared connection would carry its backoff over to the next call.
    ("grpc.use_local_subchannel_pool", 1),
)


def _response_class() -> type[Message]:
    file = descriptor_pb2.FileDescriptorProto(name="api.proto", package="v1", syntax="proto3")
    for message_name, fields in MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, number, declared in fields:
            field = message.field.add(name=name, number=number)
            repeated = isinstance(declared, list)
            field.label = field.LABEL_REPEATED if repeated else field.LABEL_OPTIONAL
            if (kind := declared[0] if repeated else declared) == "string":
                field.type = field.TYPE_STRING
            else:
                field.type, field.type_name = field.TYPE_MESSAGE, f".v1.{kind}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(
        pool.FindMessageTypeByName("v1.ListPodResourcesResponse")
    )


Response = _response_class()


def list_allocations(socket: Path, timeout: float) -> tuple[Allocation, ...]:
    """Every device that the kubelet has given to a container. Raises ConnectionError."""
    try:
        with grpc.insecure_channel(f"unix:{quote(str(socket))}", _OPTIONS) as channel:
            call: Any = channel.unary_unary(METHOD, response_deserializer=Response.FromString)
            response = call(b"", timeout=timeout)
    except grpc.RpcError as error:
        raise ConnectionError(error.details()) from error
    return tuple(
        Allocation(Container(pod.namespace, pod.name, container.name), device)
        for pod in response.pod_resources
        for container in pod.containers
        for device in _devices(container)
    )


def _devices(container: Any) -> Iterator[str]:
    # Resource names are the cluster's to choose, so a GPU is known by its id alone.
    for devices in container.devices:
        yield from devices.device_ids
    for claim in container.dynamic_resources:
        for resource in claim.claim_resources:
            if resource.driver_name == DRA_DRIVER:
                yield f"dra:{resource.device_name}"
            elif not resource.driver_name:  # Older kubelets give only CDI names.
                for device in resource.cdi_devices:
                    kind, _, name = device.name.partition("=")
                    if "nvidia.com/" in kind:
                        yield f"dra:{name}"
