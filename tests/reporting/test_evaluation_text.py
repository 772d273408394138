import dataclasses

from metarl import EvaluationProtocol
from metarl.reporting.evaluation_text import evaluation_text


def summary(rates):
    scores = [{"success_rate": r / 100, "average_return": -r, "episodes": 1} for r in rates]
    return scores[0] | {"per_task": {f"family-{n}": own for n, own in enumerate(scores)}}


def text(before, after, **aids):
    facts = {"benchmark": "toy", "split": "test", "steps": 1}
    protocol = dataclasses.asdict(EvaluationProtocol()) | facts
    rest = {"before_adaptation": summary(before), "adaptation_curve": [], "protocol": protocol}
    rest |= {"aids": aids, "gain": None, "replay_control": None, "overlap": None}
    rest |= {"new_goal": None, "cut_by_guessed_horizon": 0}
    return evaluation_text("rl2", summary(after) | rest)


def test_the_worst_fifth_of_each_column_follows_the_average():
    average, worst = (line.split() for line in text(range(60, 10, -1), range(50)).split("\n")[-2:])
    assert average[0] == "Average"
    assert worst == ["Worst", "10", "15.5%", "4.5%", "-55.50", "-44.50"]
    assert "Worst" not in text([1], [2])


def test_the_heading_names_the_aids():
    assert "\naids: none\n" in text([1], [2], action_repeat=1, task_sampler="even")
    aided = text([1], [2], action_repeat=2, offsets=True, disguise=0.0, task_sampler="unsolved")
    assert "\naids: action-repeat 2, offsets, task-sampler unsolved\n" in aided
