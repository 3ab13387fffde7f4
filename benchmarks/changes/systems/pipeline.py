"""Finds pages of the handbook, and answers by quoting the paragraph that matches best."""

import re
from pathlib import Path


class Answerer:
    needs = ("text",)

    def __init__(self, documents, min_match):
        self.documents, self.min_match = documents, min_match
        self.stop_words = set(Path("stop_words.txt").read_text().split())

    def words(self, text):
        return set(re.findall(r"\w+", text.lower())) - self.stop_words

    def prepare(self, context):
        self.pages = {name: page["text"] for name, page in sorted(context.corpus.items())}

    def select(self, query, candidates):
        asked = self.words(query.text)
        ranked = sorted(self.pages, key=lambda name: -len(asked & self.words(self.pages[name])))
        found = ranked[: self.documents]
        passages = [
            {"id": name, "text": paragraph.strip()}
            for name in found
            for paragraph in self.pages[name].split("\n\n")
        ]

        def match(passage):
            return len(asked & self.words(passage["text"])) / len(asked)

        best = max(passages, key=match)
        if match(best) < self.min_match:
            return {"items": found, "text": "I don't know", "evidence": {"abstained": True}}
        evidence = {"passages": passages, "citations": [best["id"]]}
        return {"items": found, "text": best["text"], "evidence": evidence}
