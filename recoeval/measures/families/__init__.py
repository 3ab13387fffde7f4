"""Each module offers `NAMES` and `find(name, options)`; see `measures.registry`."""
