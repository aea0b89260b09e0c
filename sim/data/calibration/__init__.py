"""A model calibrated to a data file."""
