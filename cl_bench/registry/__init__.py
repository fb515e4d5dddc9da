"""Finding plugins, and reading what they take."""
