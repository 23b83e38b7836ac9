"""A model in use: predictions, evaluation, and what it has learned."""
