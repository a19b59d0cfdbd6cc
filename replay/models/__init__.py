"""Encoding, and fitted models: contexts in, a score for each choice out. Only fitting imports scikit-learn."""
