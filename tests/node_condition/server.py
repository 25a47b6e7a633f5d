"""Answers the three requests that we make, over TLS. test_real_cluster.py has the real server."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

MAPPED_LOOPBACK = "::ffff:127.0.0.1"


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        server.requests.append(self.command)
        server.answering.wait()
        status, reply = 200, {}
        if self.headers["Authorization"] != f"Bearer {server.token}":
            status = 401
        elif self.command in server.refusals:
            status, reply = server.refusals[self.command], {"message": "not now"}
        elif self.command == "GET":
            reply = {"metadata": {"uid": "1"}, "status": {"conditions": server.conditions}}
        elif self.command == "PATCH":
            server.conditions = body["status"]["conditions"]
        else:
            status = 409 if body in server.events else 201
            server.events += [body] * (status == 201)
        if self.command not in server.lost_answers:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    do_GET = do_PATCH = do_POST = answer

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.token, self.refusals, self.lost_answers = "first", {}, set()
        self.requests, self.conditions, self.events = [], [], []
        self.answering = threading.Event()
        self.answering.set()
        self.change_authority()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def change_authority(self):
        authority, self._tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1", MAPPED_LOOPBACK).configure_cert(self._tls)
        self.authority = authority.cert_pem.bytes()

    def get_request(self):
        connection, address = super().get_request()
        return self._tls.wrap_socket(connection, server_side=True), address

    def handle_error(self, *_):
        """A client that has given up is no failure."""

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()
