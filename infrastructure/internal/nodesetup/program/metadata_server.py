# Answers in place of the metadata service, on the socket that systemd passes. It runs without privileges.
import json
import socket
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    timeout = 5

    def do_GET(self):
        with open(sys.argv[1]) as copy:
            text = json.load(copy).get(self.path.rstrip("/"))
        body = b"Werft serves only /hetzner/v1/metadata on this node.\n" if text is None else text.encode()
        self.send_response(403 if text is None else 200)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(None, Handler, bind_and_activate=False)
server.socket = socket.socket(fileno=3)
server.serve_forever()
