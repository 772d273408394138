"""Saved evaluations of format 1."""

from collections.abc import Mapping
from typing import Any


def with_gradient_steps(saved: dict[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    """Complete MAML's adaptation curve, which stopped before the last gradient step.

    No sampled episode was played after that step, so the scored episodes stand in for one.
    """
    curve, protocol = saved["adaptation_curve"], saved["protocol"]
    by_gradient = "inner_learning_rate" in config["algorithm"]
    if not by_gradient or not curve or "gradient_steps" in curve[0] or protocol["whole_trial"]:
        return saved
    after = {key: saved[key] for key in curve[0]}
    steps = [
        figures | {"gradient_steps": index // protocol["adaptation_episodes"]}
        for index, figures in enumerate([*curve, after])
    ]
    return saved | {"adaptation_curve": steps}
