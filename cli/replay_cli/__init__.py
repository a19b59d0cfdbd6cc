"""The `replay` command: the only place that prints or exits."""
