"""The rules that give h, before sampling or from each sample."""
