"""Settings, their flat form as flags and files have it, and parts that a config names."""
