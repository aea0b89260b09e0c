"""The `estimators` setting: least squares, or a function of the user's."""
