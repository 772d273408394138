"""Saved evaluations from format 1, whose protocols may predate some settings."""

from typing import Any

_LATER_SETTINGS = {"adaptation_steps": 1, "sampled_actions": False}


def migrate_evaluation(saved: dict[str, Any]) -> dict[str, Any]:
    """A saved evaluation with every setting of its protocol. Its aids are in the run's config."""
    return saved | {"protocol": _LATER_SETTINGS | saved["protocol"]}
