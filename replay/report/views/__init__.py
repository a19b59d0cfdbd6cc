"""A file for each kind of result, which says what its document holds."""
