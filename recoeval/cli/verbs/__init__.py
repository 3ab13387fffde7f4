"""Each module is a verb, with `run(arguments) -> Exit`."""
