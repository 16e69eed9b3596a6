"""Makes more tasks from a user's own, by changing the things that they name (programming by example)."""
