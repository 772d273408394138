"""An evaluation's result, for a terminal."""

import textwrap
from typing import Any

from tabulate import SEPARATING_LINE, tabulate

from metarl.evaluation.intervals import worst_count, worst_mean
from metarl.reporting.aids import active_aids, aids_text
from metarl.runs.lineage import overlap_text

Figures = dict[str, Any]


def evaluation_text(algorithm: str, result: Figures) -> str:
    """Lay out what `evaluate --json` prints as a heading and tables."""
    parts = [_heading(algorithm, result), _families(result)]
    if gain := result["gain"]:
        parts.append(f"Gain from adapting, task by task: {_difference(gain)}")
    if result["replay_control"] or result["new_goal"]:
        parts.append(_controls(result))
    if curve := result["adaptation_curve"]:
        parts.append(_curve(curve))
    return "\n\n".join(parts)


def _heading(algorithm: str, result: Figures) -> str:
    protocol = result["protocol"]
    if protocol["whole_trial"]:
        scoring = f"the sum over {protocol['episodes']} sampled episodes"
    elif protocol["sampled_actions"]:
        scoring = f"{protocol['episodes']} scored episodes with sampled actions"
    else:
        scoring = f"{protocol['episodes']} scored episodes"
    steps = protocol["adaptation_steps"]
    rounds = "" if steps == 1 else f"{steps} rounds of "
    without = f" without {protocol['without']}" if "without" in protocol else ""
    lines = [
        f"{algorithm}{without} on {protocol['benchmark']}, {protocol['split']} tasks, after "
        f"{protocol['steps']:,} steps",
        f"{protocol['goals']} tasks a family; {rounds}{protocol['adaptation_episodes']} adaptation "
        f"episodes, then {scoring}",
    ]
    if "engine" in protocol:
        lines.append(f"{protocol['engine']} engine, {protocol['reward_version']} rewards")
    aids = f"aids: {aids_text(active_aids(result['aids']))}"
    lines += textwrap.wrap(aids, 100, subsequent_indent="  ", break_on_hyphens=False)
    if "planner" in protocol:
        lines.append(f"planner: {protocol['planner']}")
    if found := result["overlap"]:
        lines.append(f"not held out: {overlap_text(found, protocol['split'])}")
    if cut := result["cut_by_guessed_horizon"]:
        lines.append(
            f"cut short: {cut:,} scored episodes, by a guessed time limit of "
            f"{protocol['horizon']:,} steps; --horizon sets it"
        )
    if protocol["goals"] > 1:
        lines.append("[low, high] is a 95% confidence interval over tasks")
    return "\n".join(lines)


def _families(result: Figures) -> str:
    before = result["before_adaptation"]
    per_task = result["per_task"]
    has_success = result["success_rate"] is not None

    def row(name: str, first: Figures | None, last: Figures, episodes: int) -> list[Any]:
        phases = [first, last] if first else [last]
        successes = [_success(figures) for figures in phases if has_success]
        returns = [_return({"average_return": first["average_return"]})] if first else []
        return [name, *successes, *returns, _return(last), episodes]

    rows = [
        row(name, before and before["per_task"][name], score, score["episodes"])
        for name, score in per_task.items()
    ]
    average = row("Average", before, result, sum(s["episodes"] for s in per_task.values()))
    phases = (" before", " after") if before else ("",)
    measures = ("Success", "Return") if has_success else ("Return",)
    headers = ["Family", *(measure + phase for measure in measures for phase in phases), "Episodes"]
    return _table([*rows, SEPARATING_LINE, average, *_worst_rows(result)], headers)


def _worst_rows(result: Figures) -> list[list[str]]:
    """The row for each column's own worst fifth of the families, if there are several."""
    if (families := len(result["per_task"])) < 2:
        return []
    phases = [phase for phase in (result["before_adaptation"], result) if phase]
    measures = {"success_rate": _success, "average_return": _return}
    cells = [
        text({key: worst_mean(score[key] for score in phase["per_task"].values())})
        for key, text in measures.items()
        for phase in phases
        if result[key] is not None
    ]
    return [[f"Worst {worst_count(families)}", *cells, ""]]


def _controls(result: Figures) -> str:
    replay, new_goal = result["replay_control"], result["new_goal"]
    protocol = result["protocol"]
    tries = protocol["adaptation_steps"] * protocol["adaptation_episodes"]
    controls = {f"Replaying the best of {tries}": replay, "Adapted, on a new goal": new_goal}
    rows = [
        [
            name,
            _success(each),
            _success_gain(each["gain"]),
            _return(each),
            _return_gain(each["gain"]),
        ]
        for name, each in controls.items()
        if each
    ]
    table = _table(rows, ["Control", "Success", "Gain", "Return", "Gain"])
    if not replay:
        return table
    return f"{table}\n\nThe agent's lead over replay: {_difference(replay['agent_lead'])}"


def _curve(curve: list[Figures]) -> str:
    # A long trial shows eleven of its episodes, the first and the last among them.
    shown = sorted({round(tenth * (len(curve) - 1) / 10) for tenth in range(11)})
    rows = [[index + 1, _success(curve[index]), _return(curve[index])] for index in shown]
    headers = ["Adaptation episode", "Success", "Return"]
    if "gradient_steps" in curve[0]:
        headers.append("Gradient steps before it")
        rows = [
            [*row, curve[index]["gradient_steps"]] for row, index in zip(rows, shown, strict=True)
        ]
    return _table(rows, headers)


def _difference(gain: Figures) -> str:
    in_return = f"{_return_gain(gain)} in return"
    if gain["success_rate"] is None:
        return in_return
    return f"{_success_gain(gain)} points of success, {in_return}"


def _success_gain(gain: Figures) -> str:
    rate = gain["success_rate"]
    return "-" if rate is None else _signed(rate, gain["success_interval"], 100, 1)


def _return_gain(gain: Figures) -> str:
    value = gain["average_return"]
    return _signed(value, gain["return_interval"], 1, 0 if abs(value) >= 100 else 2)


def _signed(value: float, interval: list[float] | None, scale: int, digits: int) -> str:
    figure, *limits = (f"{scale * each:+.{digits}f}" for each in (value, *(interval or ())))
    return f"{figure} [{', '.join(limits)}]" if limits else figure


def _success(figures: Figures) -> str:
    if (rate := figures["success_rate"]) is None:
        return "-"
    interval = figures.get("success_interval")
    limits = f" [{100 * interval[0]:3.0f}, {100 * interval[1]:3.0f}]" if interval else ""
    return f"{rate:.1%}{limits}"


def _return(figures: Figures) -> str:
    value = figures["average_return"]
    interval = figures.get("return_interval")
    digits = 0 if abs(value) >= 100 else 2
    limits = f" [{interval[0]:.{digits}f}, {interval[1]:.{digits}f}]" if interval else ""
    return f"{value:.{digits}f}{limits}"


def _table(rows: list[Any], headers: list[str]) -> str:
    alignment = ["left"] + ["right"] * (len(headers) - 1)
    return tabulate(rows, headers, disable_numparse=True, colalign=alignment)
