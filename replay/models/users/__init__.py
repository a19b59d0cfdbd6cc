"""Models that users bring: what each records of its inputs, how it is fed, and how it is asked."""
