"""The table reader, from bytes of any format to typed columns."""
