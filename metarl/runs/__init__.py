"""Run directories: their files, logs and snapshots, and opening them again."""
