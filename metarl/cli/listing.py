"""List the algorithms, benchmarks, parts, aids and shipped policies."""

import textwrap
from collections.abc import Sequence
from typing import Any

from metarl.aids.config import OFF
from metarl.cli.options import Parser, flag
from metarl.config.parts import SEAMS
from metarl.envs.metaworld.suites import ONE_FAMILY_SUITES
from metarl.registry import ALGORITHMS
from metarl.runs.directory import POLICY, shipped_runs
from metarl.tasks.catalog import BENCHMARKS, EXTERNAL


def add_arguments(parser: Parser, words: Sequence[str]) -> None:
    parser.add_argument("--families", action="store_true", help="list Meta-World's families")


def run(arguments: dict[str, Any]) -> None:
    if arguments["families"]:
        from metaworld.env_dict import ALL_V3_ENVIRONMENTS

        print(*sorted(ALL_V3_ENVIRONMENTS), sep="\n")
        return
    print("Algorithms:")
    for name, algorithm in ALGORITHMS.items():
        print(f"  {name:19}{algorithm.summary}")
    print(f"  {'MODULE:NAME':19}your own subclass of metarl.Algorithm, or of one of these")
    print("\nBenchmarks:")
    for name, benchmark in BENCHMARKS.items():
        spelling = f"{name}:FAMILY" if name in ONE_FAMILY_SUITES else name
        print(f"  {spelling:19}{benchmark.summary}")
    print(f"  {'GYMNASIUM-ID':19}{EXTERNAL.summary}")
    print(f"  {'MODULE:NAME':19}your own benchmark or environment, from the current folder too")
    print("\nParts, each also your own as MODULE:NAME:")
    for seam in SEAMS.values():
        if seam.built_in:
            print(f"  {flag(seam.name):19}{', '.join(seam.built_in)}")
    print("\nTraining aids, for any algorithm:")
    print(f"  {'--aids none|all':19}the plain problem, or every aid that suits the benchmark")
    print(f"  {'--aid MODULE:NAME':19}your own subclass of metarl.Aid")
    names = [name for name in (*OFF, "task_sampler") if name != "aid"]
    flags = [flag(f"no_{name}" if OFF.get(name) is True else name) for name in names]
    one_by_one = f"  {'one by one':19}{', '.join(flags)}, --aux-loss goal"
    print(textwrap.fill(one_by_one, 100, subsequent_indent=" " * 21, break_on_hyphens=False))
    print("\nShipped policies, which any command takes as its RUN:")
    print(
        *(f"  {name}" for name, run in shipped_runs().items() if (run / POLICY).exists()), sep="\n"
    )
    print("\nFAMILY is a name such as reach-v3; `metarl list --families` shows all 50.")
