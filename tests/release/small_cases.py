"""Small data for every kind of case, and the overrides that load it."""

import json
import wave
from random import Random
from textwrap import dedent

CASES = {
    "beir": "case=beir case.path=beir",
    "catalog": "case=catalog case.path=tracks.csv",
    "golden_qa": "case=golden_qa",
    "interactions": "case=interactions case.path=log.csv case.items=items.csv",
    "playlist_fixture": "case=dense",
    "protocol": "case=duo",
    "python": "case=python case.target=own:case retriever=popular",
    "qa": "case=qa case.path=questions.jsonl case.corpus=beir/corpus.jsonl",
    "qrels": "case=qrels case.path=qrels.csv retriever.path=run.txt",
    "shop": "case=shop",
    "speech": "case=speech case.path=clips.csv provider=dry",
    "synthetic": "case=synthetic case.tracks=60 case.requests=5",
    "traces": "case=traces case.path=traces.jsonl",
}
_OWN = """
def case(text="red"):
    return {
        "corpus": [{"id": name, "text": name * 3} for name in "abcd"],
        "queries": [
            {"id": "u1", "text": text, "seeds": ["b", "a"], "answers": ["x", "y"]},
            {"id": "u2", "text": "", "seeds": [], "answers": []},
        ],
        "judgments": {"u1": {"c": 2, "gone": 1}, "u2": {"d": 1}},
        "interactions": [{"user": "u1", "item": "a"}, {"user": "u2", "item": "b"}],
    }

def other_case():
    return case("green")

def find(query, *given, **params):
    return []

def find_more(query, *given, **params):
    return []
"""
_WORDS = ["tower", "ferry", "harbour", "mill", "bridge", "lantern"]


def write_data(folder):
    draw = Random(1).random

    def pick(size):
        return int(draw() * size)

    def write(name, *lines):
        (folder / name).parent.mkdir(exist_ok=True)
        texts = (line if isinstance(line, str) else json.dumps(line) for line in lines)
        (folder / name).write_text("\n".join(texts) + "\n")

    def table(name, header, rows):
        write(name, header, *(",".join(map(str, row)) for row in rows))

    write("own.py", dedent(_OWN))
    texts = [f"The {word} was built in {1800 + n}. It is old." for n, word in enumerate(_WORDS)]
    write("beir/corpus.jsonl", *({"_id": f"d{n}", "text": text} for n, text in enumerate(texts)))
    write("corpus.jsonl", *({"_id": f"d{n}", "text": text + "!"} for n, text in enumerate(texts)))
    write("beir/queries.jsonl", {"_id": "d0", "text": "tower"}, {"_id": "q1", "text": "ferry"})
    write("beir/qrels/test.tsv", "query-id\tcorpus-id\tscore", "d0\td1\t1", "q1\td1\t2")
    write("beir/qrels/dev.tsv", "query-id\tcorpus-id\tscore", "q1\td2\t1")
    asked = [
        {"id": f"q{n}", "question": f"When was the {word} built?", "answer": str(1800 + n)}
        for n, word in enumerate(_WORDS)
    ]
    quoted = [
        own | {"relevant": [{"id": f"d{n}", "quote": f"built in {1800 + n}"}]}
        for n, own in enumerate(asked)
    ]
    write("questions.jsonl", *quoted, {"id": "no", "question": "Who?", "unanswerable": True})
    write(
        "traces.jsonl",
        *(
            own
            | {"contexts": [text], "reference": "1800", "latency_ms": 5, "cost": 0.1}
            | {"alt": f"other {n}", "number": n + 1, "topic": "ab"[n % 2]}
            for n, (own, text) in enumerate(zip(asked, texts, strict=True))
        ),
    )
    judged = [(f"q{n}", f"d{n % 3}", 1 + n % 2, f"d{n}", 2, f"q{n + 1}") for n in range(8)]
    table("qrels.csv", "query,item,grade,alt,second,asker", judged)
    write("run.txt", *(f"q{n} Q0 d{d} {d + 1} {9 - d} run" for n in range(8) for d in range(3)))
    write("topics.tsv", "id\ttext", *(f"q{n}\tabout {n}" for n in range(8)))
    events = [
        (
            *(f"u{(user := pick(12))}", f"i{pick(20)}", 1 + pick(5), 1_700_000_000 + 3600 * n),
            *(f"s{user}-{n // 100}", ["view", "buy"][pick(2)], ["view", "buy"][pick(2)]),
            *(f"u{pick(12)}", f"i{pick(20)}", 1 + pick(5), 1_700_000_000 + 3600 * pick(300)),
        )
        for n in range(300)
    ]
    header = "user,item,rating,time,visit,event,deed,payer,gift,liking,shipped"
    table("log.csv", header, events)
    table("later.csv", header, [(*row[:3], row[3] + 10**7, *row[4:]) for row in events[:40]])
    table("guests.csv", header, [*events, ("NA", *events[0][1:])])
    items = [(f"i{n}", f"T{n}", "xy"[n % 2], n, f"i{19 - n}", n % 3, n % 5) for n in range(20)]
    table("items.csv", "id,title,genre,price,twin,x1,x2", items)
    users = [
        (f"u{n}", "xy"[n % 2], 20 + n, "a|b"[: 1 + n % 2 * 2], f"u{11 - n}") for n in range(12)
    ]
    table("users.csv", "user_id,taste,age,tags,twin", users)
    tracks = [
        (
            *(f"t{n}", f"T{n}", f"A{n % 9}", 1990 + n, n, 3 * n, "pq"[n % 2], "rs"[n % 3 % 2]),
            *(f"l{n % 4}", f"o{n % 5}", f"z{n}", 40 - n, 2030 - n, n % 3 + 1, n % 7),
        )
        for n in range(32)
    ]
    header = "id,title,artist,year,popularity,plays,styles,genres,playlist"
    table("tracks.csv", header + ",alt,twin,count,remaster,x1,x2", tracks)
    for n in range(2):
        with wave.open(str(folder / f"clip{n}.wav"), "wb") as clip:
            clip.setparams((1, 2, 16000, 0, "NONE", ""))
            clip.writeframes(bytes([n]) * 3200)
    table("clips.csv", "id,audio,text", [(n, f"clip{n}.wav", _WORDS[n]) for n in range(2)])
