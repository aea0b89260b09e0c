"""Measures and flags, and the run folder that stores them."""
