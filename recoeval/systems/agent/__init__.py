"""The parts of strategy=agentic."""
