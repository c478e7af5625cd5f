import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from reprise import RepriseError

CASES = json.loads((Path(__file__).parents[2] / "stream-cases.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(do, case):
    cursors, over = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            connection = case["connections"][len(cursors)]
            cursors.append(int(self.headers["last-event-id"]))
            self.send_response(connection.get("status", 200))
            if connection.get("finish") == "cut":
                self.send_header("content-length", "100000")
            self.end_headers()
            body = connection["send"].encode()
            for piece in [bytes([byte]) for byte in body] if connection.get("bytewise") else [body]:
                self.wfile.write(piece)
                time.sleep(0.001)
            if connection.get("finish") == "hang":
                over.wait(30)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        threading.Thread(target=site.serve_forever, args=[0.01]).start()
        client = do.client(f"http://127.0.0.1:{site.server_port}", "k", silence_s=8, patience_s=30)
        events, code = [], None
        try:
            for event in do.each(client.session("s").attach("r")):
                events.append(event)
        except RepriseError as error:
            code = error.code
        finally:
            over.set()
            site.shutdown()
    assert ([event["seq"] for event in events], code) == (case["seqs"], case.get("error"))
    assert cursors == [connection["after"] for connection in case["connections"]]
    if "text" in case:
        assert "".join(event["data"]["delta"] for event in events) == case["text"]
