"""The code that a run holds or names, found so that it can be refused before any work.

`user_code.distrusting` catches whatever this misses. Quick to import: no PyTorch.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from metarl.runs.directory import reading_config
from metarl.system.user_code import search_current_folder, split_reference, untrusted
from metarl.tasks.catalog import names_a_module

_NEVER_IMPORTED = (
    *("demonstrations", "dataset", "task_key", "label_key", "training_data"),
    *("log_dir", "init_from", "ray_address", "parent", "environment"),
)


def references_in(value: Any) -> list[str]:
    """Every MODULE:NAME, however deep it stands."""
    if isinstance(value, dict):
        return references_in(
            [v for k, v in value.items() if k.replace("-", "_") not in _NEVER_IMPORTED]
        )
    if isinstance(value, list | tuple):
        return list(dict.fromkeys(found for item in value for found in references_in(item)))
    if not isinstance(value, str):
        return []
    # A sweep separates several by commas.
    pieces = [word.strip() for word in value.split(",") if split_reference(word)]
    return [
        word for word in pieces or [value.strip()] if split_reference(word) and names_a_module(word)
    ]


def stored_code(config: Mapping[str, Any]) -> list[str]:
    parts = {
        "algorithm": config.get("stored_code"),
        "benchmark": config["benchmark"].get("user_code"),
    }
    return [name for name, stored in parts.items() if stored]


def needs_trust(config: Mapping[str, Any]) -> bool:
    return bool(stored_code(config) or references_in(config))


def require_trust(directory: Path, config: dict[str, Any], trusted: bool) -> None:
    """Refuse an untrusted run's code. Call it before workers start, since it sets sys.path."""
    with reading_config(directory):
        stored, references = stored_code(config), references_in(config)
    if stored and not trusted:
        raise untrusted(directory, f"stores its {' and its '.join(stored)} as Python code")
    if references and not trusted:
        raise untrusted(directory, f"imports {' and '.join(references)}")
    if stored or references:
        search_current_folder(trusted=True)
