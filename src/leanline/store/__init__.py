"""Models on disk: the file, its migrations, and exports."""
