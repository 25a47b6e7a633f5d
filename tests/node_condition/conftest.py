import pytest

from tests.node_condition.pod import Pod
from tests.node_condition.server import Server


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def pod(server, tmp_path, monkeypatch):
    pod = Pod(tmp_path, "gpu-1", server.address, server.authority, server.token)
    for name, value in pod.env.items():
        monkeypatch.setenv(name, value)
    return pod
