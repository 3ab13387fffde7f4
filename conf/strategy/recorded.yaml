# The contexts, answers, latencies and costs that the traces of case=traces hold.
type: recorded
