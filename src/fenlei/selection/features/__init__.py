"""Features derived from a table's columns. Each kind is learned from the training rows of one split alone."""
