"""FOCAL: offline meta-RL with a context encoder that is trained apart from its policy."""
