"""Import and export trajectories in other tools' trace formats."""
