"""Whole studies, sweeps and papers: workers, checkpoints and folders."""
