"""From tallies to the tables of results, with theory and flags."""
