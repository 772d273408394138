"""How much memory a run may take, and the refusal of one that needs more. Quick to import."""

import contextlib
from collections.abc import Iterator, Mapping
from contextvars import ContextVar

from metarl.errors import InputError
from metarl.quotas import granted_bytes

BYTES_A_PROCESS = 300_000_000  # Python, PyTorch and MuJoCo

_limit: ContextVar[float | None] = ContextVar("memory limit", default=None)


def available_bytes() -> float:
    import psutil

    return min(psutil.virtual_memory().total, granted_bytes())


@contextlib.contextmanager
def limited_to(gb: float | None) -> Iterator[None]:
    """With None, the limit stays what it was."""
    token = _limit.set(gb * 1e9 if gb else _limit.get() or available_bytes())
    try:
        yield
    finally:
        _limit.reset(token)


def require_room(parts: Mapping[str, int], certainty: str = "about") -> None:
    """`parts` are bytes, by what takes them."""
    needed, limit = sum(parts.values()) / 1e9, (_limit.get() or available_bytes()) / 1e9
    if needed > limit:
        largest = sorted(parts, key=lambda name: -parts[name])[:3]
        shares = ", ".join(f"{name} {parts[name] / 1e9:,.1f}" for name in largest)
        raise too_large(
            f"{certainty} {needed:,.1f} GB of memory ({shares}), and there is {limit:,.1f}"
        )


def too_large(need: str) -> InputError:
    return InputError(
        f"these settings need {need}; make them smaller, or give another limit as --memory-gb"
    )
