"""From files to validated batches."""
