from benchmarks.results.problems import BEST_RETURN, Vault

__all__ = ["BEST_RETURN", "Vault"]
