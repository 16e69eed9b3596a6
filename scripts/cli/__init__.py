"""The command line: Hydra composes the settings, and a command's result is printed."""
