"""Learners at work: what turns rows into the arrays that a learner sees, and plays it live."""
