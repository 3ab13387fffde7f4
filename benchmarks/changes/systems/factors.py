"""Recommends by a truncated SVD of the purchases."""

import numpy as np


class Recommender:
    def __init__(self, factors):
        self.factors = factors

    def prepare(self, context):
        self.items = sorted(context.corpus)
        self.columns = {item: n for n, item in enumerate(self.items)}
        users = {user: n for n, user in enumerate(sorted({r.user for r in context.interactions}))}
        bought = np.zeros((len(users), len(self.items)))
        for row in context.interactions:
            bought[users[row.user], self.columns[row.item]] = 1
        self.vectors = np.linalg.svd(bought, full_matrices=False)[2][: self.factors].T

    def retrieve(self, query, depth):
        taste = self.vectors[[self.columns[item] for item in query.seed_items]].sum(axis=0)
        order = np.argsort(-(self.vectors @ taste).round(9), kind="stable")
        seen = set(query.seed_items)
        return [self.items[n] for n in order if self.items[n] not in seen][:depth]
