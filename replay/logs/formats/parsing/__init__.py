"""Compiled loops over blocks of text, for the formats that Polars cannot parse. Importing them imports Numba.

Every block ends in a newline, and what a loop reads past that has no effect.
"""
