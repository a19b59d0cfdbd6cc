"""What comes in front of the reader, so that all after it sees one row for each decision."""
