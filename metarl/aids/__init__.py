"""Training aids, which belong to a run and work for any algorithm."""
