"""The local inference engine: continuous batching with a prefix cache, on a transformers model."""
