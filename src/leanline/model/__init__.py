"""State, settings, schema and metrics as one model: training it, scoring with it, saving it."""
