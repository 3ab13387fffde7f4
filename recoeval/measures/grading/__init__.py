"""What the judges of `measures.judges` are made of."""
