"""Data sets of episodes: collecting them, storing them with Minari, and reading them back."""
