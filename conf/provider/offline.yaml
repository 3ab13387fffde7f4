# Deterministic stand-ins that cost nothing and download nothing.
type: offline
