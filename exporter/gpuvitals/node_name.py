"""The name by which people know this node."""

import os


def node_name() -> str:
    """In a Kubernetes pod the host name is the pod's, so the Helm chart sets NODE_NAME."""
    return os.environ.get("NODE_NAME") or os.uname().nodename
