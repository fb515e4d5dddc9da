"""Running a plan: the loop that trains and measures, and the machinery that spreads it over processes."""

# For the garbage collector. Importing torch makes a million objects, which the default would scan over and over.
THRESHOLD_WHILE_IMPORTING = 50_000
