"""A catalogue backend on Python's own HTTP server."""
import http.server
import json
import os
import threading
import time

CURED = bool(os.environ.get("CURED"))
RULES = [(f"SKU{n % 900}", n % 30) for n in range(300 if CURED else 3000)]


def match_promotions(basket):
    best = 0
    for item in basket:
        for prefix, percent in RULES:
            if item.startswith(prefix) and percent > best:
                best = percent
    return best


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        if self.path == "/discount":
            result = match_promotions([f"SKU{n}" for n in range(10 if CURED else 200)])
        else:
            time.sleep(0.002 if CURED else 0.14)
            result = [17, 4, 230]
        body = json.dumps(result).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


server = http.server.ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler)
threading.Timer(120, server.shutdown).start()
server.serve_forever()
