"""What is written to disk, other than policies and reports."""
