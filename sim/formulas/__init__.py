"""Formulas typed by users: parsed, evaluated and differentiated, and never executed."""
