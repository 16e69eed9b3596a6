"""The environment of an agent that writes Python, and the interpreter that runs it in a sandbox."""
