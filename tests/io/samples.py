"""The same rows in every format, and plain views of what the readers return."""

import csv
import gzip
import json
import sqlite3
from contextlib import closing

import openpyxl
import pandas as pd
import polars as pl

from recoeval.io.runs.judgments import read_judgments
from recoeval.io.runs.ranked import read_run
from recoeval.model.ids import Ids, decode

FORMS = ("csv", "tsv", "csv.gz", "json", "jsonl", "parquet", "xlsx", "db")
FORMS += ("records", "columns", "polars", "pandas")


def stored(form, names, rows, folder):
    path = folder / f"data.{form}"
    records = [dict(zip(names, row, strict=True)) for row in rows]
    if form in ("csv", "tsv", "csv.gz"):
        with (gzip.open if "gz" in form else open)(path, "wt", newline="", encoding="utf-8") as f:
            csv.writer(f, delimiter="\t" if form == "tsv" else ",").writerows([names, *rows])
    elif form in ("json", "jsonl"):
        path.write_text(
            json.dumps(records) if form == "json" else "\n".join(map(json.dumps, records))
        )
    elif form == "parquet":
        pl.DataFrame(records).write_parquet(path)
    elif form == "xlsx":
        book = openpyxl.Workbook()
        for row in [names, *rows]:
            book.active.append(row)
        book.save(path)
    elif form == "db":
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(f"CREATE TABLE data ({', '.join(names)})")
            database.executemany(f"INSERT INTO data VALUES ({', '.join('?' * len(names))})", rows)
    elif form == "columns":
        return {name: [record[name] for record in records] for name in names}
    else:
        return {"records": list, "polars": pl.DataFrame, "pandas": pd.DataFrame}[form](records)
    return path


def grades(source):
    judged = read_judgments(source)
    pairs = list(zip(judged.items.take(judged.grades.codes), judged.grades.values, strict=True))
    return dict(zip(judged.queries, map(dict, judged.grades.split(pairs)), strict=True))


def run_of(source, queries=("q1", "q2"), order="score", corpus=()):
    return read_run(source, Ids(queries), Ids(corpus), order, "retriever.order")


def lists(run, corpus=()):
    return run.lists.split(decode(run.lists.codes, Ids(corpus), run.extra_ids))
