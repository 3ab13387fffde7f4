"""Cosine item kNN on a log split at 80% of its rows by time, with RecTools. Prints six measures."""

import json
import sys

import pandas as pd
from implicit.nearest_neighbours import CosineRecommender
from rectools import Columns
from rectools.dataset import Dataset
from rectools.metrics import MAP, MRR, NDCG, HitRate, Precision, Recall, calc_metrics
from rectools.models import ImplicitItemKNNWrapperModel

names = {"user": Columns.User, "item": Columns.Item, "timestamp": Columns.Datetime}
log = pd.read_csv(sys.argv[1]).rename(columns=names)
log[Columns.Datetime] = pd.to_datetime(log[Columns.Datetime], unit="s")
log[Columns.Weight] = 1.0
cutoff = log[Columns.Datetime].quantile(0.8)
# A user's repeat of an item is neither a second training row nor something to predict.
log = log.drop_duplicates(Columns.UserItem)
is_training = log[Columns.Datetime] < cutoff
train, test = log[is_training], log[~is_training]

dataset = Dataset.construct(train)
# implicit counts an item among its own neighbours.
model = ImplicitItemKNNWrapperModel(CosineRecommender(K=101)).fit(dataset)
users = test[Columns.User].unique()
lists = model.recommend(users, dataset, k=10, filter_viewed=True, on_unsupported_targets="ignore")
measures = {
    "ndcg@10": NDCG(10, divide_by_achievable=True),
    "recall@10": Recall(10),
    "precision@10": Precision(10),
    "map@10": MAP(10),
    "mrr@10": MRR(10),
    "success@10": HitRate(10),
}
print(json.dumps(calc_metrics(measures, lists, test)))
