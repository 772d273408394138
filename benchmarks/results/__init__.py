"""Scores: training and evaluating the runs in runs.toml."""
