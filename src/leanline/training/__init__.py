"""A training run: its options, its rows and their order, and what it saves."""
