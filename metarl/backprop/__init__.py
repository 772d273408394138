"""Gradients without autograd, whose bookkeeping is most of the time of a small update."""
