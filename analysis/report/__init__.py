"""What is shown, made from stored results alone."""
