"""Policies: each gives every row a probability for each action open to it. They are frozen, and never learn."""
