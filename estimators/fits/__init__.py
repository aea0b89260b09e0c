"""Weighted least squares, written plainly. It defines every fit."""
