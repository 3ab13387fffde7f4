"""NDCG@10 of the most popular items for 50,000 users, as a plain streaming Polars script."""

import json
import math
import sys

import polars as pl

log = pl.scan_parquet(f"{sys.argv[1]}/**/*.parquet", hive_partitioning=False)
time, user = pl.col("timestamp"), pl.col("user_id")
cutoff = log.select(time.gather_every(100).quantile(0.8)).collect(engine="streaming").item()
counts = log.filter(time < cutoff).group_by("item_id").len().collect(engine="streaming")
popular = counts.sort("len", descending=True)["item_id"].to_list()

tested = log.filter(time >= cutoff).select(user.unique()).collect(engine="streaming")
sample = tested.bottom_k(50_000, by=user.hash()).to_series()
rows = log.filter(user.is_in(sample.implode())).collect(engine="streaming")
item = pl.col("item_id")
users = rows.group_by(user).agg(had=item.filter(time < cutoff), took=item.filter(time >= cutoff))

gains, values = [1 / math.log2(rank + 2) for rank in range(10)], []
for had, took in zip(map(set, users["had"].to_list()), users["took"].to_list(), strict=True):
    if relevant := set(took) - had:
        listed = (one for one in popular if one not in had)
        found = sum(gain for gain, one in zip(gains, listed, strict=False) if one in relevant)
        values.append(found / sum(gains[: len(relevant)]))
print(json.dumps({"ndcg@10": sum(values) / len(values)}))
