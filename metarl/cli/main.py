"""The entry point. Commands import heavy modules only once their input has been checked."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import metarl
from metarl.cli import collect, evaluate, export, listing, plot, report, resume, sweep, train, video
from metarl.cli.options import Parser
from metarl.errors import InputError, MetaRLError, require_choice
from metarl.reporting.matplotlibrc import ignore_matplotlibrc_here
from metarl.system.user_code import require_no_link_in_a_run, run_holding, search_current_folder
from metarl.system.watchdog import refusing_exits

_COMMANDS = {
    "list": listing,
    "train": train,
    "resume": resume,
    "evaluate": evaluate,
    "plot": plot,
    "report": report,
    "video": video,
    "export": export,
    "sweep": sweep,
    "collect": collect,
}


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        _dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except (MetaRLError, OSError) as error:
        if hasattr(error, "__notes__") and not isinstance(error, MetaRLError):
            raise  # from a user's environment, so the traceback and the note on its task matter
        print(f"metarl: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except MemoryError as error:
        print(f"metarl: out of memory. {error}".strip(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("metarl: interrupted", file=sys.stderr)
        return 130
    return 0


def _dispatch(words: list[str]) -> None:
    if not words or words[0].startswith("-"):
        parser = _overview()
        parser.parse(words)
        parser.print_help()
        return
    name = require_choice("command", words[0], _COMMANDS)
    command = _COMMANDS[name]
    require_no_link_in_a_run(Path("MUJOCO_LOG.TXT"))  # where MuJoCo adds its warnings
    ignore_matplotlibrc_here()  # dowel and some environments import matplotlib too
    if "--trust-code" in words and run_holding(Path.cwd()):
        search_current_folder(trusted=True)
    parser = Parser(prog=f"metarl {name}", description=command.__doc__)
    parser.commands_with = _commands_with
    with refusing_exits():  # it imports users' algorithms
        command.add_arguments(parser, words[1:])
    arguments = parser.parse(words[1:]) | {"words": words}
    with refusing_exits():
        command.run(arguments)


def _commands_with(flag: str) -> list[str]:
    parsers = {name: Parser() for name in _COMMANDS}
    for name, parser in parsers.items():
        _COMMANDS[name].add_arguments(parser, [])
    return [name for name, parser in parsers.items() if parser.has(flag)]


def _overview() -> Parser:
    lines = [f"  {name:10}{command.__doc__}" for name, command in _COMMANDS.items()]
    parser = Parser(
        prog="metarl",
        usage="metarl COMMAND [--help] ...",
        description="\n".join(["Meta-RL and multi-task RL research.", "", "commands:", *lines]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"metarl {metarl.__version__}")
    return parser
