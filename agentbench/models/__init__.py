"""Model back ends: a local model (`local.py`, on `engine/` or `vllm.py`), and an OpenAI-compatible `server/`."""
