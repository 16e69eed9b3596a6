"""A model as writer: it proposes tasks and rewords verified ones. Execution gives every answer."""
