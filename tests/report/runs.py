"""Small runs for the tests of every view."""

import json
import re
from html.parser import HTMLParser

MARKUP = '<img src=x onerror="window.broken=1"></script><b>&amp;'
PROSE = "[link](http://a.example) | *star* `tick` @someone #12 $x$ \x1b[31m\u202e"
RULED = "=1+1"


def write_lines(cli, name, records):
    return cli.write(name, "".join(json.dumps(record) + "\n" for record in records))


def ranked(cli, rank_of, queries=60, depth=5, name="run.trec"):
    """Query `q<n>` has the one relevant item `good<n>`, at the rank `rank_of(n)`."""
    cli.write("qrels.txt", "".join(f"q{n} 0 good{n} 1\n" for n in range(queries)))
    lines = (
        f"q{n} Q0 {f'good{n}' if rank == rank_of(n) else f'other{rank}'} {rank} {100 - rank} t\n"
        for n in range(queries)
        for rank in range(1, depth + 1)
    )
    cli.write(name, "".join(lines))
    return ["case=qrels", "case.path=qrels.txt", f"retriever.path={name}", "measures=[mrr,ndcg@3]"]


def regression(cli, *extra, code=0):
    """The 20 queries of the slice group=cold fall from the first rank; q7 falls furthest."""
    groups = "".join(f"q{n},{'cold' if n < 20 else 'warm'}\n" for n in range(60))
    cli.write("slices.csv", f"query,group\n{groups}")
    common = ["case.slices=slices.csv", *extra]
    cli(*ranked(cli, lambda n: 1), *(word for word in common if word != "drift=gate"))
    cli("accept")
    worse = ranked(cli, lambda n: 5 if n == 7 else 2 if n < 20 else 1)
    return cli(*worse, *common, "retriever.order=rank", code=code)


def awkward(cli, *extra):
    """A regression in which every id, title, slice and answer is full of markup."""
    query, item = f"q{MARKUP}", f"d{MARKUP}"
    documents = [{"id": item, "title": f"T{MARKUP}", "text": f"P{MARKUP}"}]
    write_lines(cli, "corpus.jsonl", [*documents, {"id": RULED, "title": "Two", "text": "two"}])
    asked = {"id": query, "question": f"Q{MARKUP}", "relevant": [item], "answers": [f"E{MARKUP}"]}
    write_lines(cli, "questions.jsonl", [asked])
    evidence = {
        "citations": [item],
        "passages": [{"id": item, "text": f"P{MARKUP}"}],
        "paths": [[RULED, MARKUP, item]],
        "signals": {f"S{MARKUP}": [0.25, 0.75]},
        f"K{MARKUP}": {"nested": MARKUP},
    }
    arguments = ["case=qa", "case.path=questions.jsonl", "case.corpus=corpus.jsonl"]
    arguments += ["strategy=file", "strategy.path=responses.jsonl", "measures=[mrr]"]
    for items in ([item, RULED], [RULED, item]):
        response = {"query": query, "items": items, "text": f"A{MARKUP} {PROSE}"}
        write_lines(cli, "responses.jsonl", [response | {"evidence": evidence}])
        outcome = cli(*arguments, *extra)
    return outcome


class Page(HTMLParser):
    """summary.html as a reader without JavaScript gets it."""

    def __init__(self, outcome):
        super().__init__()
        self.source = outcome.read("summary.html")
        self.elements, self.texts, self._inside = [], {}, []
        self.feed(self.source)
        blobs = re.findall(r'<script type="application/json">(.*?)</script>', self.source)
        self.data = list(map(json.loads, blobs))
        self.text = " ".join(self.texts["body"][0].split())

    def handle_starttag(self, name, attributes):
        self.elements.append((name, dict(attributes)))
        if name not in ("meta", "input", "wbr"):
            self._inside.append(name)
            self.texts.setdefault(name, []).append("")

    def handle_endtag(self, name):
        assert self._inside.pop() == name
        if name in ("td", "th", "dt", "dd", "p", "li"):
            self.handle_data(" ")

    def handle_data(self, text):
        if not {"script", "style"} & set(self._inside):
            for name in set(self._inside):
                self.texts[name][-1] += text
