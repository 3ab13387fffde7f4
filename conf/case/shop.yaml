# A year of generated purchases in a small shop, with tastes, bundles, new products and new customers.
defaults: [_log, _self_]

type: shop
