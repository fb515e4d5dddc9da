"""A table of the user's own data as a stream."""
