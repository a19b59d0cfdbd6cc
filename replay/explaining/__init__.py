"""The explaining job: which columns matter to a policy, who gets what, and what that is worth."""
