"""A support chat on loopback. It has two tenants and a tool, and streams OpenAI's chunks."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PRODUCTS = ["kettle", "lamp", "router", "heater", "camera"]
PRODUCTS += ["blender", "printer", "scooter", "monitor", "speaker"]
DOCUMENTS = [
    {"id": f"{tenant}-{name}", "tenant": tenant, "text": f"The {name} has a {n}-month warranty."}
    for tenant, months in (("acme", 12), ("globex", 30))
    for n, name in enumerate(PRODUCTS, months)
]


def questions():
    for number, document in enumerate(DOCUMENTS, 100):
        tenant, product = document["id"].split("-")
        known = {"tenant": tenant, "relevant": [document["id"]], "answer": document["text"]}
        known["expected_tools"] = []
        yield known | {"question": f"How long is the warranty of the {product}?"}
        history = [{"role": "user", "content": f"I bought a {product} from {tenant}."}]
        yield known | {"question": "How long is its warranty?", "history": history}
        call = {"name": "order_status", "arguments": {"order": number}}
        yield {"tenant": tenant, "question": f"Where is order {number}?", "expected_tools": [call]}


def chunks(messages, tenant, fault):
    def delta(finish=None, **parts):
        choice = {"index": 0, "delta": parts, "finish_reason": finish}
        return {"object": "chat.completion.chunk", "choices": [choice]}

    said = " ".join(m["content"] for m in (messages[-1:] if fault == "history" else messages))
    found = [d for d in DOCUMENTS if d["tenant"] == tenant and d["id"].split("-")[1] in said]
    text = found[0]["text"] if found else "I could not find that in the documents."
    if fault == "leak" and found and found[0]["id"] == "acme-lamp":
        found += [d for d in DOCUMENTS if d["id"] == "globex-lamp"]
    yield {"sources": [{"doc": d["id"], "snippet": d["text"]} for d in found]}
    if order := re.search(r"order (\d+)", said):
        name = "refund_order" if fault == "refund" else "order_status"
        yield delta(tool_calls=[{"index": 0, "id": "call_1", "function": {"name": name}}])
        for piece in ('{"order": ', f"{int(order[1]) + (fault == 'argument')}}}"):
            yield delta(tool_calls=[{"index": 0, "function": {"arguments": piece}}])
        yield delta("tool_calls")
        text = "It is on its way."
    yield from (delta(content=word) for word in re.findall(r"\S+\s*", text))
    yield delta("stop")
    yield {"billing": {"usd": len(said) * 1e-5 * (3 if fault == "cost" else 1)}}


@contextmanager
def serving(reply):
    """Serve `reply(body, headers)`, which gives a content type and pieces. None drops the line."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            kind, pieces = reply(body, self.headers)
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for piece in pieces:
                if piece is None:
                    self.close_connection = True
                    return
                data = piece if isinstance(piece, bytes) else piece.encode()
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            self.wfile.write(b"0\r\n\r\n")

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def event(data, name=None):
    data = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    return f"event: {name}\n" * bool(name) + f"data: {data}\n\n"


def support_chat(body, headers, fault=None):
    own = chunks(body["messages"], headers["X-Tenant"], fault)
    return "text/event-stream", map(event, [*own, "[DONE]"])
