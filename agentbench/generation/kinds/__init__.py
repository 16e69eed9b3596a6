"""Kinds of task beyond a chain of look-ups. Each knows a shape of data, such as a table or a tree, and no server."""
