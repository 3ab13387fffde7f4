"""Recommends the products that were bought together with a customer's own."""

from collections import Counter, defaultdict


def fit(baskets, neighbors):
    buyers = Counter(item for basket in baskets.values() for item in basket)
    together = defaultdict(Counter)
    for basket in baskets.values():
        for item in basket:
            together[item].update(other for other in basket if other != item)
    similar = {}
    for item, counts in together.items():
        cosines = {other: n / (buyers[item] * buyers[other]) ** 0.5 for other, n in counts.items()}
        nearest = sorted(cosines, key=lambda other: (-cosines[other], other))
        similar[item] = {other: cosines[other] for other in nearest[:neighbors]}
    return similar


class Recommender:
    def __init__(self, neighbors, margin_weight, bestseller_percent):
        self.neighbors, self.margin_weight = neighbors, margin_weight
        self.bestseller_percent = bestseller_percent

    def prepare(self, context):
        baskets = defaultdict(list)
        for row in context.interactions:
            baskets[row.user].append(row.item)
        self.sales = Counter(row.item for row in context.interactions)
        self.margins = {name: float(item["margin"]) for name, item in context.corpus.items()}
        self.similar = fit(baskets, self.neighbors)

    def retrieve(self, query, depth):
        scores = Counter({item: self.margin_weight * m for item, m in self.margins.items()})
        for item in query.seed_items:
            scores.update(self.similar.get(item, {}))
        if not query.seed_items or int(query.id[1:]) % 100 < self.bestseller_percent:
            scores = self.sales
        unseen = set(scores) - set(query.seed_items)
        return sorted(unseen, key=lambda item: (-scores[item], item))[:depth]
