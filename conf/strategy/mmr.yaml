# Maximal marginal relevance over ten candidates for each place, or over retriever.depth.
type: mmr
diversity: 0.3 # 0 keeps the retriever's order; 1 looks at similarity alone
