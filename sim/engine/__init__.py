"""One chunk of replications, from samples to a tally."""
