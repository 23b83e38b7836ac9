"""Cells and tokens to rows of (64-bit key, value), each with its name."""
