"""Write the reference pages from the code: `python docs/generate.py`."""

import argparse
import functools
import inspect
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import metarl
from metarl.aids.config import AidSettings
from metarl.cli.main import _COMMANDS
from metarl.cli.options import Parser, flag
from metarl.config import flat_keys, unused
from metarl.config.parts import SEAMS
from metarl.config.settings import Setting
from metarl.evaluation.trained_agent import TrainedAgent
from metarl.registry import ALGORITHMS, algorithm_class, config_class
from metarl.tasks.catalog import BENCHMARKS, EXTERNAL
from metarl.training.plan import RUN_SETTINGS

DOCS = Path(__file__).parent
NOTICE = "<!-- Written by docs/generate.py. -->"
# The columns of the page of presets. Each is a benchmark, after its preset, if any.
PRESET_COLUMNS = {
    "rl2": "ml10, quick ml10, ml45, ml1:reach-v3, bandit, tabular-mdp, gridworld, dark-room, "
    "t-maze, navigation, paper ml10",
    "scout": "ml10, ml45",
    "pets": "Pendulum-v1, pendulum-dynamics, paper Pendulum-v1",
    "varibad": "ml10, gridworld, paper gridworld",
    "maml": "ml10, ml45, navigation, cheetah-vel, paper ml10, paper navigation",
    "pearl": "ml10, ml45, navigation, cheetah-vel, paper ml10",
    "ad": "dark-room, paper dark-room",
    "dpt": "bandit, paper bandit",
    "focal": "navigation, cheetah-vel, paper cheetah-vel",
    "ppo": "mt10, mt50, mt1:reach-v3, Pendulum-v1, ALE/Breakout-v5, paper mt10",
    "trpo": "mt10, Pendulum-v1, paper mt10",
    "a2c": "CartPole-v1, paper CartPole-v1",
    "sac": "mt10, mt50, mt1:reach-v3, Pendulum-v1, paper mt10",
    "td3": "Pendulum-v1, FetchReach-v4, paper Pendulum-v1",
    "dqn": "CartPole-v1, catch, ALE/Breakout-v5, paper ALE/Breakout-v5",
}


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def shown(value: Any) -> str:
    if isinstance(value, tuple | list):
        return " ".join(map(shown, value)) or "none"
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:g}"
    return "none" if value is None else str(value)


def spelled(own: Setting) -> str:
    choices = "|".join([*(own.choices or ()), *["MODULE:NAME"] * bool(own.seam)])
    return f"`{flag(own.name)} {choices}`" if choices else f"`{flag(own.name)}`"


def command_flags(name: str) -> list[list[str]]:
    """All that its `--help` lists, but those of benchmarks, which have a table of their own."""
    _COMMANDS[name].add_arguments(parser := Parser(add_help=False), [])
    return [
        [f"`{action.option_strings[0]} {action.metavar or ''}".strip() + "`", action.help % ()]
        for group in parser._action_groups
        if group.title and not group.title.startswith("benchmark")
        for action in group._group_actions
        if action.option_strings and action.help not in (None, argparse.SUPPRESS)
    ]


def owned_flags(owners: dict[str, dict[str, Setting]]) -> Iterator[list[str]]:
    """A row for each flag and meaning, with who takes it at which default."""
    found: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for owner, settings in owners.items():
        for own in settings.values():
            found[spelled(own), own.help][shown(own.default)].append(owner)
    for (name, meaning), defaults in found.items():
        takers = (
            f"{value} ({'all' if len(names) == len(owners) else ', '.join(names)})"
            for value, names in defaults.items()
        )
        yield [name, meaning, "; ".join(takers)]


def flags_page() -> str:
    parts = [
        "# Flags",
        NOTICE,
        "Names may be in any letter case, and numbers may be written `2e7`. A switch is turned off "
        "with `--no-`, and a flag that doesn't apply is refused. Bad input exits with 2 and a "
        "one-line cause, a failed run with 1, Ctrl-C with 130 and SIGTERM with 143.",
    ]
    of_train = command_flags("train")
    for name, command in _COMMANDS.items():
        rows, summary = command_flags(name), command.__doc__
        if name == "sweep":
            rows = [row for row in rows if row not in of_train]
            summary = f"{summary} It also takes `train`'s flags."
        parts += [f"## {name}", str(summary), table(["Flag", "Meaning"], rows)]

    benchmarks = {**BENCHMARKS, "a Gymnasium id": EXTERNAL}
    sizes = {name: flat_keys.own_settings(entry.options) for name, entry in benchmarks.items()}
    aids = flat_keys.own_settings(AidSettings)  # which are among train's flags
    algorithms = {
        name: {
            k: own for k, own in flat_keys.own_settings(config_class(name)).items() if k not in aids
        }
        for name in ALGORITHMS
    }
    built_in = {
        f"`{flag(seam.name)} {part}`": seam.settings_of(part)
        for seam in SEAMS.values()
        for part in seam.built_in
    }
    for title, text, owners in (
        ("Benchmarks", "For `train`, `evaluate` and `video`, and `make_benchmark`.", sizes),
        ("Algorithms", "Each is a field of its config. [Presets](presets.md) differ.", algorithms),
        ("Parts", "[Your own](../extending.md#parts) bring theirs.", built_in),
    ):
        parts += [f"## {title}", text, table(["Flag", "Meaning", "Default"], owned_flags(owners))]
    every = flat_keys.own_settings(*RUN_SETTINGS, *map(config_class, reversed(ALGORITHMS)))
    idle: dict[str, list[str]] = defaultdict(list)
    for own in every.values():
        for case in own.no_effect_with:
            words = re.sub(r"(?<!\w)--\S+( (?!and)\S+)?", r"`\g<0>`", unused.spelled(case))
            idle[words].append(f"`{flag(own.name)}`")
    parts += [
        "## Flags with no effect",
        "These get a warning when you type them or set them in a file, and the run goes on.",
        table(["With", "Flags"], ([case, ", ".join(flags)] for case, flags in idle.items())),
    ]
    return "\n\n".join(parts) + "\n"


def preset_values(algorithm: str, benchmark: metarl.Benchmark, name: str) -> dict[str, Any]:
    """What a preset sets, less the aids that the algorithm can't take or that have no effect."""
    values = config_class(algorithm).preset_for(benchmark, name)
    config = metarl.preset(algorithm, benchmark, name).config
    return {key: getattr(config, key, value) for key, value in values.items()}


def presets_page() -> str:
    parts = [
        "# Presets",
        NOTICE,
        "`default` is sized for a CPU, and `quick` is the same unless a column shows it. `paper` "
        "is close to the published settings, and `smoke` "
        "tries the pipeline in seconds. A preset goes by what a benchmark is like, so yours gets "
        "one too. Presets may change between releases; a run's `config.json` has what it used.",
        "The tables show `default` unless a column names another. A blank is "
        "[the flag's own default](flags.md#algorithms), which for [an aid](../aids.md) is off. "
        "For any other pair, run `metarl train ALGORITHM BENCHMARK --dry-run`.",
    ]
    benchmark = functools.cache(metarl.make_benchmark)
    for algorithm, text in PRESET_COLUMNS.items():
        kind, columns = config_class(algorithm), text.split(", ")
        usual = {name: own.default for name, own in flat_keys.own_settings(kind).items()}
        presets = [
            preset_values(algorithm, benchmark(name), preset or "default")
            for preset, _, name in (column.rpartition(" ") for column in columns)
        ]
        changes = [{k: v for k, v in each.items() if v != usual.get(k)} for each in presets]
        rows = [
            [f"`{flag(name)}`", *(shown(each[name]) if name in each else "" for each in changes)]
            for name in sorted(set().union(*changes), key=lambda name: (name != "steps", name))
        ]
        parts += [f"## {algorithm}", table(["", *columns], rows)]
    return "\n\n".join(parts) + "\n"


def signature(name: str) -> str:
    owner, *members = name.split(".")
    instances = {"agent": TrainedAgent, "sampler": metarl.LocalSampler}
    found = functools.reduce(getattr, members, instances.get(owner) or getattr(metarl, owner))
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(found).parameters.values()
        if each.name != "self" and not each.name.startswith("_")
    ]
    text = str(inspect.Signature(parameters)).replace("'", '"')
    return name + re.sub(r"<([\w.]+)[^>]*>", r"\1", text.replace("<factory>", "..."))  # enums


def api_page() -> str:
    """Its words are kept. A first cell's signatures are rewritten, and a new name gets a row."""

    def first_cell(cell: re.Match[str]) -> str:
        return re.sub(r"`([\w.]+)\([^`]*\)`", lambda call: f"`{signature(call[1])}`", cell[0])

    page = (DOCS / "api.md").read_text("utf-8")
    for name in (name for name in dir(metarl) if not re.search(rf"`{name}\b", page)):
        summary = (inspect.getdoc(getattr(metarl, name)) or "").partition("\n")[0]
        page += f"| `{name}()` | {summary} |\n"
    return re.sub(r"(?m)^\| [^|]*", first_cell, page)


def aids_page() -> str:
    """Its words are kept, and its table of which algorithm takes which aid is rewritten."""
    columns = {
        "action_repeat": "Action repeat",
        "tasks": "Disguise",
        "rewards": "Bonuses",
        "reward_features": "Reward slope",
        "critic_sees_goal": "Asymmetric critic",
    }
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name in ALGORITHMS:
        refused = algorithm_class(name).aid_refusals()
        goal_loss = "`--aux-loss goal`" if "aux_loss" in config_class(name).names() else "no"
        if "goal_weight" not in refused:
            goal_loss = "`--goal-weight`"
        takes = ("no" if key in refused else "yes" for key in columns)
        alike[*takes, goal_loss].append(f"`{name}`")
    rows = ([", ".join(names), *cells] for cells, names in alike.items())
    takers = table(["Algorithm", *columns.values(), "Goal loss"], rows)
    page = (DOCS / "aids.md").read_text("utf-8")
    return re.sub(r"(?s)(?<=<!-- takers -->\n).*?(?=<!-- end -->)", takers + "\n", page, count=1)


PAGES = {
    DOCS / "reference/flags.md": flags_page,
    DOCS / "reference/presets.md": presets_page,
    DOCS / "api.md": api_page,
    DOCS / "aids.md": aids_page,
}

if __name__ == "__main__":
    for path, write in PAGES.items():
        path.write_text(write(), "utf-8")
