"""What training reads: tasks to roll out, traces to imitate, and their tokens with a loss mask."""
