"""Planning a run, and training it."""
