"""Documents and questions, from the files in which people keep them."""
