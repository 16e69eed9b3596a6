"""Sandboxes for an agent's code: the interface (`sandbox.py`), an open one (`box.py`), and a file for each back end."""
