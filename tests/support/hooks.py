"""A loopback HTTP server that records the webhooks and pings that it accepts."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.servers import LOOPBACK


class Hooks(ThreadingHTTPServer):
    def __init__(self):
        super().__init__((LOOPBACK, 0), _Handler)
        self.url = f"http://{LOOPBACK}:{self.server_port}"
        self.status = 200
        self.requests = 0
        self.posts = []
        self.pings = []

    @property
    def causes(self):
        return [alert["cause"] for post in self.posts for alert in post["alerts"]]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(self.server.pings, self.path)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self._answer(self.server.posts, json.loads(body))

    def _answer(self, record, entry):
        self.server.requests += 1
        if self.server.status == 200:
            record.append(entry)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hooks():
    with Hooks() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
