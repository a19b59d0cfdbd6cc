"""Compiled loops over blocks of text, for the formats that Polars cannot parse. Importing them imports Numba.

Every block ends in a newline, which no loop reads past.
"""
