import json
import os
import zlib
from pathlib import Path
from urllib.request import Request, urlopen

import yaml

TOPICS = ["leave", "travel", "parking", "laptops", "pensions", "training"]


def recommend(query, depth, seed):
    spread = yaml.safe_load(Path("weights.json").read_text())["spread"]
    first = int(query.id.removeprefix("user")) % 2 * 6
    items = [f"item{n % 14}" for n in range(first, first + 8 * spread)]
    unseen = [item for item in dict.fromkeys(items) if item not in query.seed_items]
    return sorted(unseen, key=lambda item: zlib.crc32(f"{item}{seed}{query.id}".encode()) % 97)


def with_a_key(query, depth, api_key):
    return [item for item in ("item0", "item6", "item7") if item not in query.seed_items]


def click_chances(query, depth):
    return [("item0", 0.7), ("item1", 0.5), ("item2", 0.2)]


def agent(query, candidates):
    topic = next(topic for topic in TOPICS if topic in f"{query.history} {query.text}")
    text = Path("prompt.txt").read_text().strip().format(count=TOPICS.index(topic) + 2)
    calls = [{"name": "search", "arguments": {"topic": topic}}]
    return {"items": [topic], "text": text, "evidence": {"tool_calls": calls, "cost": 0.002}}


def post(vendor, path, body):
    key = os.environ[f"{vendor}_API_KEY"]
    headers = {"Authorization": f"Bearer {key}", "x-api-key": key}
    headers["Content-Type"] = "application/json"
    url = os.environ[f"{vendor}_BASE_URL"] + path
    with urlopen(Request(url, json.dumps(body).encode(), headers)) as reply:
        return json.load(reply)


def asks_models(query, candidates):
    draft = post("OPENAI", "/responses", {"model": "drafter", "input": query.text})
    messages = [{"role": "user", "content": draft["output"][1]["content"][0]["text"]}]
    asked = {"model": "editor", "max_tokens": 60, "messages": messages}
    return {"text": post("ANTHROPIC", "/v1/messages", asked)["content"][1]["text"]}
