import json

PLUGIN = """
import os

def retrieve(query, depth, x=0.0, k: int = 1, mode="plain", api_key=""):
    '''The hit comes first near x = 0.7, and on more queries the nearer x is.'''
    number = int(query.id[1:])
    with open(os.environ["CALLS"], "a") as calls:
        print(query.id, x, file=calls)
    assert type(k) is int
    if mode == "raise":
        raise ValueError("no such mode")
    if mode == "repeat":
        return ["hit", "hit"]
    rank = int(abs(x - 0.7) * (6 + number % 13))
    return [*(f"miss{n}" for n in range(rank)), "hit"][:depth]
"""
JOB = [
    "case=qrels",
    "case.path=qrels.txt",
    "retriever=python",
    "retriever.target=mine:retrieve",
    "measures=[mrr,precision@1]",
]


def set_up(cli, monkeypatch):
    """Returns the file that gets a line for each call of the plugin."""
    cli.write("qrels.txt", "\n".join(f"q{query} 0 hit 1" for query in range(60)))
    cli.write("mine.py", PLUGIN)
    monkeypatch.setenv("CALLS", str(cli.home / "calls.txt"))
    return cli.write("calls.txt", "")


def codes(result):
    return [note["code"] for note in result.json["notes"]]


def statuses(result):
    return [trial["status"] for trial in result.json["trials"]]


def stored(result):
    return json.loads(result.read("tuning.json"))
