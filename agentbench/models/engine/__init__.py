"""The local inference engine, on a transformers model. A request goes through the files in this order:

`scheduler` (continuous batching) → `decoders` (chunked prefill and decode, with `prefix_cache` and `speculative`) →
`batch` (attention over the KV cache) → `attention` (the hook in transformers). `linear` speeds up the linear layers.
"""
