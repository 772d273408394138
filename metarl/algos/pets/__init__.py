"""Planning with an ensemble of learned dynamics models."""
