"""A few readable rules: a small decision tree that scores the actions."""
