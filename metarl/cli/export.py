"""Write a run's acting agent as a program that needs only PyTorch."""

import io
import json
from collections.abc import Sequence
from typing import Any

from metarl.cli.options import Parser, add_run, open_policy, output_path
from metarl.errors import InputError
from metarl.runs.directory import replacing


def add_arguments(parser: Parser, words: Sequence[str]) -> None:
    parser.usage = "metarl export RUN [flags]"
    add_run(parser, epochs="first|last|best|N")
    parser.add_argument(
        "--output", default="policy.pt2", metavar="FILE", help="(default: policy.pt2)"
    )
    parser.add_argument(
        "--sampled-actions",
        action="store_true",
        help="sample actions, as while adapting, in place of deterministic ones",
    )


def run(arguments: dict[str, Any]) -> None:
    path = output_path(arguments["output"], ".pt2")
    saved = open_policy(arguments)

    import torch

    from metarl.training.export import exported, told_families

    program = exported(saved.agent, saved.benchmark, sampled=arguments["sampled_actions"])
    facts = {
        "algorithm": saved.label,
        "benchmark": saved.benchmark.name,
        "epoch": saved.epoch,
        "families": told_families(saved.agent, saved.benchmark),
        "aids": saved.algorithm.aids.record(),
    }
    archive = io.BytesIO()  # PyTorch's writer aborts the process if a write fails
    try:
        torch.export.save(program, archive, extra_files={"metarl.json": json.dumps(facts)})
    except RuntimeError as error:  # as for actions of uint32 in PyTorch 2.10
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise InputError(f"PyTorch {torch.__version__} can't save this program: {cause}") from None
    with replacing(path) as partial:
        partial.write_bytes(archive.getbuffer())
    print(f"Wrote {path}")
