"""Scout: RL2's skills, a search over ways to apply them, and a memory of what paid best."""
