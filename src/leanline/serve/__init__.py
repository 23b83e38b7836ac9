"""HTTP scoring from a model file that another process keeps replacing. Needs the `serve` extra."""
