"""Bandwidths chosen from the data."""
