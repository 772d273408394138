"""In-context RL from data: Algorithm Distillation, and the Decision-Pretrained Transformer."""
