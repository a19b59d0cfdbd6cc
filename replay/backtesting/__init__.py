"""Walking forward through a log: each period is judged on a policy that was trained on its past."""
