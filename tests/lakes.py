"""A small log with daily partitions."""

import numpy as np
import polars as pl


def daily_log(days, rows=150):
    """Users like one of three groups of items. More days only add rows."""
    frames = []
    for day in range(days):
        random = np.random.default_rng(day)
        users = random.integers(60, size=rows)
        seconds = 1_704_067_200 + day * 86_400 + np.sort(random.integers(9, 86_000, size=rows))
        columns = {
            "user_id": users,
            "item_id": users % 3 * 100 + random.integers(60, size=rows),
            "rating": random.integers(1, 50, size=rows) / np.float64(10),
            "ts": (seconds * 10**6).astype("datetime64[us]"),
        }
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames)


def write_days(folder, log):
    files = []
    for (day,), rows in log.group_by(pl.col("ts").dt.date(), maintain_order=True):
        files.append(folder / f"date={day}" / "part-0.parquet")
        rows.write_parquet(files[-1], mkdir=True)
    return files
