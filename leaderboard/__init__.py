"""The published records, as a data package."""
