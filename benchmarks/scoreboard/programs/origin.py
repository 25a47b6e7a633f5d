"""A distant server, on loopback: each reply takes 40 ms. It is not watched."""

import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BODY = b"0123456789abcde\n" * 1024


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.04)
        self.send_response(200)
        self.send_header("Content-Length", str(len(BODY)))
        self.end_headers()
        self.wfile.write(BODY)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


if __name__ == "__main__":
    with Server(("127.0.0.1", 0), Handler) as server:
        print(f"ORIGIN http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
