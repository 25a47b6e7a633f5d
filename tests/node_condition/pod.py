"""What the kubelet gives a pod, so that it finds the API server."""

from gpuvitals.folders import write_atomically


class Pod:
    def __init__(self, folder, node, address, authority, token):
        self.folder = folder / "serviceaccount"
        self.folder.mkdir(parents=True)
        host, _, port = address.rpartition(":")
        self.env = {
            "NODE_NAME": node,
            "KUBERNETES_SERVICE_HOST": host,
            "KUBERNETES_SERVICE_PORT": port,
        }
        self.flags = (
            "--kubernetes.node-condition",
            f"--kubernetes.service-account-dir={self.folder}",
        )
        self.mount("ca.crt", authority)
        self.mount("token", token.encode())

    def mount(self, name, content):
        write_atomically(self.folder / name, content)
