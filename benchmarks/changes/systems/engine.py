"""Searches the catalogue by the words of its titles and descriptions."""

import json
import re
from collections import Counter, defaultdict
from pathlib import Path

from stemming import stem


def words(text):
    return [stem(word) for word in re.findall(r"[a-z0-9]+", text.lower())]


class Search:
    def __init__(self, title_weight=3.0):
        self.title_weight = title_weight
        self.synonyms = json.loads(Path("synonyms.json").read_text())

    def prepare(self, context):
        self.index(context.corpus)

    def index(self, products):
        self.postings = defaultdict(Counter)
        for name, product in products.items():
            for word in words(product["title"]):
                self.postings[word][name] += self.title_weight
            for word in words(product["text"]):
                self.postings[word][name] += 1

    def search(self, text, size):
        scores = Counter()
        for word in words(text):
            scores.update(self.postings[self.synonyms.get(word, word)])
        return sorted(scores, key=lambda name: (-scores[name], name))[:size]

    def retrieve(self, query, depth):
        return self.search(query.text, depth)
