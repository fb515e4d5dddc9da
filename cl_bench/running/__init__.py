"""Running a plan: the loop that trains and measures, and the machinery that spreads it over processes."""
