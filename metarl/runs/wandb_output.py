"""A run's log in Weights & Biases."""

import json
import os
import re
import sys
import uuid
from pathlib import Path

import dowel

from metarl.errors import MetaRLError
from metarl.runs.directory import CONFIG, replacing
from metarl.runs.logs import require_wandb

_ID_FILE = "wandb-id.txt"
_STEPS = "TotalEnvSteps"


class WandbOutput(dowel.LogOutput):
    """A dowel output. W&B's own variables, such as WANDB_PROJECT and WANDB_MODE, configure it."""

    types_accepted = (dowel.TabularInput,)

    def __init__(self, log_dir: str | Path) -> None:
        require_wandb()
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # nothing is sent but the log
        import wandb

        self._directory, self._described = Path(log_dir).expanduser().absolute(), False
        name, parent = self._directory.name, self._directory.parent.name
        group = parent if re.fullmatch(r"seed-\d+", name) else None  # as a sweep names them
        try:
            self._run = wandb.init(
                id=self._earlier_id() or uuid.uuid4().hex[:16],
                resume="allow",
                reinit="create_new",
                name=os.environ.get("WANDB_NAME") or (f"{group}/{name}" if group else name),
                group=os.environ.get("WANDB_RUN_GROUP") or group,
                settings=wandb.Settings(console="off"),  # the progress bar keeps the terminal
            )
        except (wandb.Error, ValueError) as error:
            raise MetaRLError(
                f"Weights & Biases didn't start: {error} (WANDB_MODE=offline needs no account)"
            ) from None
        # W&B's own steps can't go back, as a run does that resumes from an earlier snapshot.
        self._run.define_metric("*", step_metric=_STEPS)

    def record(self, data: dowel.TabularInput, prefix: str = "") -> None:
        if _STEPS not in (row := data.as_primitive_dict):
            return
        if not self._described:
            self._describe()
        self._run.log(row)

    def close(self) -> None:
        self._run.finish(exit_code=int(sys.exception() is not None))

    def _earlier_id(self) -> str | None:
        path = self._directory / _ID_FILE
        found = path.is_file() and re.fullmatch(rb"[0-9a-f]{16}", path.read_bytes().strip())
        return found[0].decode() if found else None

    def _describe(self) -> None:
        """At the first row, when the folder has become this run's."""
        self._described = True
        if (config := self._directory / CONFIG).is_file():
            self._run.config.update(json.loads(config.read_bytes()), allow_val_change=True)
            with replacing(self._directory / _ID_FILE) as partial:
                partial.write_text(f"{self._run.id}\n")
