"""One file for each command. Each is a plain function, which is also the Python API."""
