"""Variances, intervals, bands and worst biases."""
