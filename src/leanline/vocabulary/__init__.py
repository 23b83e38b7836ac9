"""Key to slot: which features have state, and what they are called."""
