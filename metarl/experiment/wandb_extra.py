"""Whether Weights & Biases can be used here. Quick to import."""

from importlib import metadata
from pathlib import Path

from metarl.errors import InputError
from metarl.foreign_folders import run_holding

WANDB_OUTPUT = "metarl:WandbOutput"


def require_wandb() -> None:
    try:
        metadata.version("wandb")  # an import could find the folder in which it keeps its runs
    except metadata.PackageNotFoundError:
        raise InputError(
            'Weights & Biases needs wandb; in metarl\'s folder, run: pip install ".[wandb]"'
        ) from None
    if run := run_holding(Path.cwd()):
        raise InputError(
            f"Weights & Biases takes settings from the current folder, such as where to send your "
            f"key, and that lies in the run {run}; start from another folder"
        )
