"""A server with OpenAI's and Anthropic's APIs, on loopback, that counts what it is sent.

with ModelServer(chat=lambda body: "Hello") as server:
    server.script += [failure(429, Retry_After="0")]  # sent first, in order
    cli("case=duo", *server.live(max_calls=2))
    assert server.calls == 2
"""

import json
import re
import threading
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}


@dataclass
class Response:
    """`body` is JSON data, or bytes to send as they are. `hangs` until the server closes."""

    body: object = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    hangs: bool = False


@dataclass
class Received:
    path: str
    headers: dict
    body: dict


def completion(content, finish_reason="stop", refusal=None):
    text = content if content is None or isinstance(content, str) else json.dumps(content)
    message = {"role": "assistant", "content": text, "refusal": refusal}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return Response({"object": "chat.completion", "choices": [choice], "usage": USAGE})


def response(text, **fields):
    """A reply of the Responses API, whose input includes the cached tokens."""
    content = [{"type": "output_text", "text": text, "annotations": []}]
    said = {"type": "message", "id": "m", "role": "assistant", "content": content}
    call = {"type": "function_call", "id": "f", "call_id": "c", "name": "find"}
    output = [
        {"type": "reasoning", "id": "t", "summary": []},
        said,
        call | {"arguments": '{"id":7}'},
    ]
    usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
    usage["input_tokens_details"] = {"cached_tokens": 30}
    usage["output_tokens_details"] = {"reasoning_tokens": 5}
    head = {"id": "r", "object": "response", "status": "completed"}
    return Response(head | {"output": output, "usage": usage} | fields)


def message(text, **fields):
    """A reply of the Messages API, whose input leaves out the cached tokens."""
    content = [
        {"type": "thinking", "thinking": "Hm.", "signature": "signed"},
        {"type": "text", "text": text},
        {"type": "tool_use", "id": "u", "name": "find", "input": {"id": 7}},
    ]
    usage = {"input_tokens": 30, "output_tokens": 20}
    usage |= {"cache_creation_input_tokens": 40, "cache_read_input_tokens": 30}
    head = {"id": "m", "type": "message", "role": "assistant", "stop_reason": "tool_use"}
    return Response(head | {"content": content, "usage": usage} | fields)


def failure(status, message="Something went wrong.", code=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Response({"error": {"message": message, "type": code, "code": code}}, status, headers)


def word_counts(text):
    vector = [0.0] * 63 + [0.01]
    for word in re.findall(r"\w+", text.lower()):
        vector[zlib.crc32(word.encode()) % 63] += 1
    return vector


class ModelServer:
    """`chat` and `transcribe` get a request's body, and give text, JSON data or a `Response`."""

    def __init__(self, chat=lambda body: "Hello.", transcribe=lambda form: "hello world"):
        self.chat, self.transcribe = chat, transcribe
        self.script, self.requests = [], []
        self.refuse_texts = lambda texts: None  # May give the `Response` to a batch.
        self.in_flight = self.most_in_flight = 0
        self.hanging, self._closing = threading.Event(), threading.Event()
        self._lock = threading.Lock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.socket.listen(64)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    @property
    def calls(self):
        return len(self.requests)

    def live(self, **settings):
        """The overrides of a live run against this server."""
        defaults = {"base_url": self.url, "model": "test-model", "cassette": "calls.jsonl"}
        chosen = (defaults | settings).items()
        return ["provider=live", *(f"provider.{key}={value}" for key, value in chosen)]

    def respond(self, request):
        with self._lock:
            self.requests.append(request)
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
            scripted = self.script.pop(0) if self.script else None
        try:
            response = scripted or self._answer(request)
            if response.hangs:
                self.hanging.set()
                self._closing.wait()
            return response
        finally:
            with self._lock:
                self.in_flight -= 1

    def _answer(self, request):
        path, body = request.path.partition("?")[0], request.body
        forms = {"/v1/chat/completions": completion, "/v1/responses": response}
        if form := (forms | {"/v1/messages": message}).get(path):
            reply = self.chat(body)
            return reply if isinstance(reply, Response) else form(reply)
        if path == "/v1/audio/transcriptions":
            reply = self.transcribe(body)
            return reply if isinstance(reply, Response) else Response({"text": reply})
        if path != "/v1/embeddings":
            return failure(404, "Not found.")
        if "" in body["input"]:
            return failure(400, "The input cannot be an empty string.")
        if refusal := self.refuse_texts(body["input"]):
            return refusal
        rows = [{"index": at, "embedding": word_counts(t)} for at, t in enumerate(body["input"])]
        # The API promises no order, so every test gets the awkward one.
        return Response({"data": rows[::-1], "usage": {"prompt_tokens": 10 * len(rows)}})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw, kind = (
            self.rfile.read(int(self.headers["Content-Length"])),
            self.headers["Content-Type"],
        )
        if kind.startswith("multipart/"):
            parts = message_from_bytes(f"Content-Type: {kind}\n\n".encode() + raw).get_payload()
            body = {
                part.get_param("name", header="content-disposition"): part.get_payload(decode=True)
                for part in parts
            }
        else:
            body = json.loads(raw)
        response = self.server.owner.respond(Received(self.path, dict(self.headers), body))
        content = response.body
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(content)}
        with suppress(OSError):
            self.send_response(response.status)
            for name, value in (headers | response.headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass
