"""VariBAD: PPO on a belief about the task."""
