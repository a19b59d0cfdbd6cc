"""`replay.train`: fit experts, replay learners, and judge the frozen winner on rows that nothing has seen."""
