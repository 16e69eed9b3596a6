"""Detects private data that an agent gives away through its outbound tool calls. Start at audit.py.

direct.py finds values in the calls, using the matcher in index.py. mosaic.py scores what an adversary infers from them.
"""
