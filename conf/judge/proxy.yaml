# Word overlap in place of a model: free and deterministic. Its measures are labelled as proxies.
type: proxy
