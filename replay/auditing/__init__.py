"""Can a log be trusted, and what can it answer? A file for each check; `job.py` runs them."""
