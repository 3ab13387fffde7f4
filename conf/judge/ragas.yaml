# The Ragas library's metrics, with every model call made by the provider. Needs the `ragas` extra.
type: ragas
