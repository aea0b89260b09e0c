"""What theory says of a model: leading terms and population fits."""
