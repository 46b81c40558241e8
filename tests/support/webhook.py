"""A server that takes the posts of a webhook."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Webhook(ThreadingHTTPServer):
    secret = "T0s3cr3t"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/services/{self.secret}"
        self.status = 200
        self.status_of_pictures = None
        self.bodies = []
        self.retry_after = None
        # Each post as it came: its time, its URL, its content type and its bytes.
        self.posts = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        data, kind = self.rfile.read(int(self.headers["Content-Length"])), self.headers["Content-Type"]
        self.server.posts.append((time.monotonic(), self.path, kind, data))
        body = json.loads(data) if kind == "application/json" else {}
        status = (
            self.server.status_of_pictures
            if body.get("image") and self.server.status_of_pictures
            else self.server.status
        )
        if status == 200:
            self.server.bodies.append(body)
        self.send_response(status)
        self.send_header("Content-Length", "0")
        if self.server.retry_after:
            self.send_header("Retry-After", str(self.server.retry_after))
        self.end_headers()

    def log_message(self, *_):
        pass
