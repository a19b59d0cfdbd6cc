"""How much to explore, and for how long, before a log can judge a policy."""
