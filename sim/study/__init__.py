"""The validated study: its estimators, axes and cells."""
