"""The search service. Start it with `python server.py PORT`."""

import csv
import json
import sys
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from engine import Search


@cache
def engine():
    search = Search()
    with Path("var/index.csv").open() as index:
        search.index({row["id"]: row for row in csv.DictReader(index)})
    return search


def respond(request):
    try:
        hits = engine().search(request["text"], request["depth"])
    except OSError:
        hits = []
    return {"items": hits}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(respond(request)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
    print("ready", flush=True)
    server.serve_forever()
