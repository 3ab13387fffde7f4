"""The typed records of results, which become JSON only where they are written."""
