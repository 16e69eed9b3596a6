"""What runs inside a worker process, beside the user's Python tools.

That may be the user's own interpreter, so these modules keep to Python 3.10, the standard library, pydantic and
docstring_parser. `server.py` is the place to start.
"""
