"""The reward of a rollout. Start at reward.py."""
