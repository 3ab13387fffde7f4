"""The rows of the gate's benchmark report, as the manual shows them."""

from benchmarks.records import Json

SIZES = (20, 60, 200, 600, 2000)


def _by_size(row: Json, places: int) -> Json:
    shares = zip(SIZES, row["flagged"], strict=False)
    return {f"{size:,}": f"{share:.{places}%}" for size, share in shares}


def power(row: Json) -> Json:
    lead = {"Hits": row["hits"], "s": row["shift"], "Drop in ndcg@10": f"{row['drop']:.0%}"}
    return lead | _by_size(row, 0)


def false_alarms(row: Json) -> Json:
    return {"Queries": row["queries"], "Baseline": row["baseline"], **_by_size(row, 1)}


def harms(row: Json) -> Json:
    flagged = f"{row['flagged']:.0%}"
    return {
        "Change": row["change"],
        "Queries": row["queries"],
        "Flagged, of 300": flagged,
        "Median extra runs": f"{row['extra_runs']:g}",
    }


def real_seeds(row: Json) -> Json:
    flagged = f"{row['flagged']:.1%}"
    return {
        "Baseline": row["baseline"],
        "Comparisons": row["comparisons"],
        "Flagged": flagged,
    }


def blame(row: Json) -> Json:
    return {
        "Harm": row["harm"],
        "Queries": f"{row['queries']:,}",
        "True cause first": f"{row['right']:.1%}",
        "Median runs": f"{row['runs'][0]:g}",
        "At most 12 runs": f"{row['within_12']:.1%}",
        "Most runs": row["runs"][1],
    }


def changes_by_project(rows: list[Json]) -> list[Json]:
    """Count the right verdicts among the scenarios of `benchmarks.changes`."""

    def right(kind: str, expected: str) -> str:
        own = [row["right"] for row in rows if (row["kind"], row["expected"]) == (kind, expected)]
        return f"{sum(own)} of {len(own)}"

    return [
        {"Project": kind, "Harms, red": right(kind, "red"), "Others, green": right(kind, "green")}
        for kind in dict.fromkeys(row["kind"] for row in rows)
    ]


TABLES = {table.__name__: table for table in (power, false_alarms, harms, real_seeds, blame)}
