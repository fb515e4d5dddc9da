"""From a suite file and flags to a checked plan."""
