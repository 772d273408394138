"""`--dowel-output` and `--wandb`: users' own destinations for a run's log."""

import argparse
import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from metarl.errors import InputError
from metarl.runs.logs import WANDB_OUTPUT, require_wandb
from metarl.system import user_code


def add_dowel_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dowel-output",
        action="append",
        default=[],
        metavar="MODULE:NAME",
        help="also log to this dowel output, such as dowel:StdOutput for the whole table",
    )
    parser.add_argument(
        "--wandb",
        dest="dowel_output",
        action="append_const",
        const=WANDB_OUTPUT,
        help="also log to Weights & Biases, as WANDB_PROJECT and its other variables say",
    )


def load_outputs(arguments: dict[str, Any]) -> list[Callable[..., Any]]:
    makers = [_maker(reference) for reference in dict.fromkeys(arguments["dowel_output"])]
    if not all(map(callable, makers)):
        raise InputError(
            "--dowel-output takes a dowel output's class, or a function that makes one"
        )
    return makers


def _maker(reference: str) -> Any:
    if reference != WANDB_OUTPUT:
        return user_code.load_object(reference)
    require_wandb()
    from metarl.runs.wandb_output import WandbOutput

    return WandbOutput


@contextlib.contextmanager
def logging_to(makers: Sequence[Callable[..., Any]], directory: Path) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for make in makers:
            import dowel

            directory.mkdir(parents=True, exist_ok=True)
            output = user_code.call(make, offered={"log_dir": str(directory)})
            if not isinstance(output, dowel.LogOutput):
                raise InputError(f"--dowel-output gave a {type(output).__name__}, not a LogOutput")
            dowel.logger.add_output(output)
            stack.callback(output.close)
            stack.callback(dowel.logger.remove_output_type, type(output))
        yield
