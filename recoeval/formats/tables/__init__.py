"""Any table, from a file or from memory, as typed columns."""
