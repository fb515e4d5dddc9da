"""The shipped suites, as a data package."""
