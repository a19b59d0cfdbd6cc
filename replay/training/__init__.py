"""Learners at work, on a log or live: experts are fitted, a trainer learns, and `freeze` gives its policy."""
