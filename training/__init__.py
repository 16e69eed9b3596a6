"""Trains a LoRA adapter. pipeline.py runs the stages in order, and `GrpoLoop.step` in grpo.py is one step of RL."""
