"""Environments with a known truth."""
