"""The replay and new-goal controls, on scripted agents whose scores are known."""

import dataclasses
import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

from metarl import (
    RL2,
    Agent,
    Benchmark,
    ConstructEnvsSampler,
    EnvSpec,
    EvaluationProtocol,
    LocalSampler,
    MetaEvaluator,
    Task,
    make_benchmark,
)
from metarl.aids.base import aided
from metarl.envs.metaworld.simulator import MetaWorldSimulator
from metarl.errors import InputError
from metarl.evaluation import evaluator as evaluator_module
from metarl.evaluation.ablations import MisledEvaluator
from metarl.evaluation.controls import Replayer, new_goals
from metarl.evaluation.episode_file import EpisodeRecorder
from metarl.reporting.evaluation_text import evaluation_text
from metarl.runs.evaluations import evaluation_record
from tests.toys import Counter, counter_spec, tiny_config

SIDES = 4


class Dial(gymnasium.Env):
    """One step, which must turn a dial from where it stands by its family's hidden `twist`."""

    observation_space, action_space = Box(0, SIDES, (1,)), Discrete(SIDES)

    def __init__(self, twist, place):
        self.twist, self.place = twist, place

    def reset(self, *, seed=None, options=None):
        return np.array([self.place], np.float32), {}

    def step(self, action):
        right = action == (self.place + self.twist) % SIDES
        return self.reset()[0], float(right), True, False, {"success": right}


SPEC = EnvSpec(Dial.observation_space, Dial.action_space, 1)


def dials(twists=(1, 2), places=range(SIDES), **protocol):
    pairs = [(twist, place) for twist in twists for place in places]
    tasks = ConstructEnvsSampler(
        [functools.partial(Dial, *pair) for pair in pairs], families=[f"by-{t}" for t, _ in pairs]
    )
    # So many tries that one is right: all miss one time in 100,000.
    usual = {"goals": len(places), "adaptation_episodes": 40, "episodes": 2}
    protocol = EvaluationProtocol(**usual | protocol)
    return Benchmark(name="dials", spec=SPEC, train=tasks, test=tasks, protocol=protocol)


class LearnsNothing(Agent):
    """Explores at random, and otherwise leaves the dial where it stands."""

    def initial_state(self, families):
        return {"known": np.full(len(families), -1)}

    def act(self, memory, observations, rng):
        if rng is not None:
            return rng.integers(SIDES, size=len(observations)), {}, memory
        places = observations[:, 0].astype(int)
        return np.where(memory["known"] < 0, places, self.use(memory["known"], places)), {}, memory

    def use(self, known, places):
        return places


class Memorises(LearnsNothing):
    def observe(self, memory, observations, actions, rewards, done):
        return {"known": np.where(rewards > 0, actions, memory["known"])}

    def use(self, known, places):
        return known


class InfersTheFamily(LearnsNothing):
    def observe(self, memory, observations, actions, rewards, done):
        twists = (actions - observations[:, 0].astype(int)) % SIDES
        return {"known": np.where(rewards > 0, twists, memory["known"])}

    def use(self, known, places):
        return (places + known) % SIDES


def evaluate(agent, benchmark, evaluator=MetaEvaluator, **options):
    return evaluator(benchmark, **options).evaluate(agent, LocalSampler(shards=3))


@pytest.mark.parametrize(
    ("kind", "same_goal", "new_goal"),
    [(Memorises, 1, 0), (InfersTheFamily, 1, 1), (LearnsNothing, 0, 0)],
)
def test_only_an_agent_that_infers_the_family_passes_both_controls(kind, same_goal, new_goal):
    result = evaluate(kind(SPEC), dials()).to_dict()
    replay, moved = result["replay_control"], result["new_goal"]
    assert result["success_rate"] == result["gain"]["success_rate"] == same_goal
    assert replay["success_rate"] == replay["average_return"] == replay["gain"]["success_rate"] == 1
    assert replay["agent_lead"]["success_rate"] == same_goal - 1
    assert moved["success_rate"] == moved["gain"]["success_rate"] == new_goal
    assert moved["before_adaptation"]["success_rate"] == 0
    assert moved["per_task"]["by-1"]["episodes"] == SIDES  # first episodes alone
    low, high = moved["gain"]["success_interval"]
    assert (low > 0) == new_goal and low <= new_goal <= high


def test_the_gain_on_new_goals_goes_with_another_familys_experience():
    result = evaluate(InfersTheFamily(SPEC), dials(), MisledEvaluator).to_dict()
    assert result["new_goal"]["success_rate"] == 0
    assert result["replay_control"]["success_rate"] == 1  # it tries the task that is scored


def test_the_table_shows_both_controls():
    record = evaluation_record(evaluate(Memorises(SPEC), dials()), aids={}, epoch=0, steps=0)
    lines = [" ".join(line.split()) for line in evaluation_text("toy", record).splitlines()]
    assert any(line.startswith("Replaying the best of 40 100.0% [") for line in lines)
    assert any(line.startswith("Adapted, on a new goal 0.0% [") for line in lines)
    assert any(line.startswith("The agent's lead over replay: +0.0 [") for line in lines)


class Tallying(Agent):
    """Acts by how many episodes it remembers, with noise if it samples."""

    def initial_state(self, families):
        return {"episodes": np.zeros(len(families))}

    def act(self, memory, observations, rng):
        noise = 0 if rng is None else rng.uniform(0, 0.01, (len(observations), 1))
        return memory["episodes"][:, None] / 10 + noise, {}, memory

    def observe(self, memory, observations, actions, rewards, done):
        return {"episodes": memory["episodes"] + done}


def counters(lengths=(1, 2, 3), horizon=3, **protocol):
    makers = [functools.partial(Counter, length) for length in lengths] * 2
    tasks = ConstructEnvsSampler(makers, families=["a"] * len(lengths) + ["b"] * len(lengths))
    protocol = EvaluationProtocol(**{"goals": len(lengths), "adaptation_episodes": 4} | protocol)
    return Benchmark(name="toy", spec=counter_spec(horizon), train=tasks, protocol=protocol)


def test_replay_has_fresh_memories_and_a_new_goal_is_paired_with_its_own_score(monkeypatch):
    monkeypatch.setattr(evaluator_module, "_STEPS_A_SHARD", 3)  # several waves
    benchmark = counters()
    result = evaluate(Tallying(benchmark.spec), benchmark)
    assert result.replay.returns.min() > 0 and result.replay.returns.max() < 0.03
    before, after = result.new_goal
    assert (before.task_ids == after.task_ids).all()
    assert (after.task_ids != result.outcomes.task_ids).all()
    assert (after.families == result.outcomes.families).all()
    # Four episodes in memory, and not the scored ones too.
    assert sorted(after.returns[:, 0]) == pytest.approx([0.4, 0.4, 0.8, 0.8, 1.2, 1.2])


def test_several_new_goals_are_each_trials_own_and_paired_with_their_own_scores():
    benchmark = counters(lengths=range(1, 7), horizon=6, goals=2)
    agent, played = Tallying(benchmark.spec), []
    evaluator = MetaEvaluator(benchmark, new_goals=3, replay=False)
    result = evaluator.evaluate(agent, LocalSampler(), progress=played.append)
    assert sum(played) == evaluator.n_episodes(agent) == 4 * (1 + 4 + 3 + 3 + 2)
    # An episode's return tells its length, and so its goal.
    lengths = np.round(result.new_goal.after.returns / 0.4).astype(int)
    for family in "ab":
        assert sorted(lengths[result.outcomes.families == family].ravel()) == [1, 2, 3, 4, 5, 6]
    assert (lengths != np.round(result.scored.returns[:, :1] / 0.4)).all()
    figures = result.to_dict()
    assert figures["replay_control"] is None and figures["new_goal"]["goals_a_trial"] == 3
    one = MetaEvaluator(benchmark).evaluate(agent, LocalSampler()).to_dict()
    assert figures["per_task"] == one["per_task"]
    text = evaluation_text("toy", evaluation_record(result, aids={}, epoch=0, steps=0))
    assert "on a new goal" in text and "eplay" not in text


def test_each_new_goal_is_paired_with_the_unadapted_score_on_that_goal():
    class Steady(Tallying):
        def act(self, memory, observations, rng):
            return np.ones((len(observations), 1)) * 0.5, {}, memory

    benchmark = counters(lengths=range(1, 7), horizon=6, goals=2)
    before, after = evaluate(Steady(benchmark.spec), benchmark, new_goals=3).new_goal
    assert before.returns.shape == (4, 3) and len(np.unique(before.returns)) == 6
    np.testing.assert_equal(before.returns, after.returns)


def test_more_new_goals_than_a_family_has_are_refused_before_anything_is_played():
    benchmark = counters(lengths=range(1, 7), horizon=6, goals=2)
    with pytest.raises(InputError, match="4 new goals for each of 2 take 8 goals of every family"):
        MetaEvaluator(benchmark, new_goals=4).n_episodes(Tallying(benchmark.spec))


def test_the_controls_change_no_official_figure_and_at_most_double_the_episodes():
    benchmark = counters(adaptation_episodes=10, sampled_actions=True)
    agent, results, counts = Tallying(benchmark.spec), [], []
    for controls in (False, True):
        evaluator, played = MetaEvaluator(benchmark, controls=controls), []
        results.append(evaluator.evaluate(agent, LocalSampler(), progress=played.append).to_dict())
        counts.append(sum(played))
        assert evaluator.n_episodes(agent) == counts[-1]
    assert results[0] == results[1] | {"replay_control": None, "new_goal": None}
    assert counts == [6 * 14, 6 * 27]


class Scripted(Agent):
    """Plays the next of these episodes' actions each time that it begins to sample one."""

    def __init__(self, spec, episodes):
        super().__init__(spec)
        self.episodes = iter(episodes)

    def initial_state(self, families):
        return {}

    def begin_episode(self, memory, starting, rng):
        self.actions = iter([0] * 3 if rng is None else next(self.episodes))
        return memory

    def act(self, memory, observations, rng):
        return np.full((1, 1), next(self.actions)), {}, memory


class Silent(Counter):
    def step(self, action):
        return *super().step(action)[:4], {}


@pytest.mark.parametrize(("env", "expected"), [(Counter, 1.0), (Silent, 1.5)])
def test_the_best_episode_has_the_highest_reward_or_without_success_the_highest_return(
    env, expected
):
    steady, peak, better_peak = [0.5, 0.5, 0.5], [0, 0.75, 0], [0.25, 0.75, 0]
    protocol = EvaluationProtocol(goals=1, adaptation_episodes=3, episodes=1)
    benchmark = Benchmark(
        name="toy", spec=counter_spec(3), train=ConstructEnvsSampler([env]), protocol=protocol
    )
    # The agent's own second and third episodes earn most, but have a memory behind them.
    agent = Scripted(benchmark.spec, [peak, [1] * 3, [1] * 3, steady, better_peak])
    assert evaluate(agent, benchmark).replay.returns.tolist() == [[expected]]


def test_saving_every_step_leaves_the_controls_alone():
    benchmark = counters(lengths=(3, 4), horizon=4)
    agent, recorder = Tallying(aided(benchmark.spec, (), 2)), EpisodeRecorder(benchmark.spec, 99)
    plain, recorded = (
        MetaEvaluator(benchmark).evaluate(agent, LocalSampler(), listeners=listeners)
        for listeners in ([], [recorder])
    )
    assert recorded.to_dict()["replay_control"] == plain.to_dict()["replay_control"]


@pytest.mark.slow
def test_a_replay_that_is_spared_on_metaworld_is_what_playing_it_gives(monkeypatch):
    benchmark = make_benchmark("ml1:push-v3")
    agent = RL2(benchmark, tiny_config()).agent
    protocol = EvaluationProtocol(goals=2, adaptation_episodes=2, episodes=1)
    spared = evaluate(agent, benchmark, protocol=protocol).to_dict()
    monkeypatch.setattr(MetaWorldSimulator, "repeats_itself", False)
    assert evaluate(agent, benchmark, protocol=protocol).to_dict() == spared
    assert spared["replay_control"] and spared["new_goal"] is None


@pytest.mark.parametrize(
    ("benchmark", "has_replay"),
    [
        (dials(twists=[1]), True),
        (dials(places=[0]), True),
        (dials(adaptation_episodes=0), False),
        (dials(adaptation_episodes=0, whole_trial=True), False),
    ],
    ids=["one family", "one goal a family", "no adaptation", "a whole trial"],
)
def test_a_control_is_null_where_it_has_no_meaning(benchmark, has_replay):
    result = evaluate(InfersTheFamily(SPEC), benchmark).to_dict()
    assert result["new_goal"] is None and bool(result["replay_control"]) == has_replay


@pytest.mark.parametrize(("kind", "success"), [(Memorises, 0), (InfersTheFamily, 1)])
def test_an_evaluation_of_one_goal_of_one_family_finds_a_second_goal(kind, success):
    result = evaluate(kind(SPEC), dials(goals=1), families=["by-2"]).to_dict()
    assert result["new_goal"]["gain"]["success_rate"] == success


def test_a_goal_that_was_drawn_twice_is_not_new():
    tasks = [Task(family=n[0], id=n[1], make_env=Counter) for n in ["a0", "b0", "a0", "b0", "a1"]]
    assert new_goals(tasks, tasks, tasks) == [4, -1, 4, -1, 0]


def test_replay_keeps_to_a_mask_and_goes_on_with_its_last_action():
    spec = EnvSpec(Dict({"action_mask": MultiBinary(3)}), Discrete(3), 5)
    replayer = Replayer(LearnsNothing(spec))
    memory, played = replayer.memory_of([np.array([2, 1]), np.array([1])]), []
    for masks in ([[1, 1, 1], [0, 0, 1]], [[1, 1, 1]] * 2, [[1, 1, 0]] * 2):
        actions, _, memory = replayer.act(memory, np.array(masks, np.float32), None)
        played.append(actions.tolist())
    assert played == [[2, 2], [1, 1], [1, 1]]


class Stepping(Agent):
    """Earns a tenth for each gradient step that it has taken."""

    adapts_by_gradient = True

    def initial_state(self, families):
        return {"steps": np.zeros(len(families))}

    def act(self, memory, observations, rng):
        width = len(observations) // len(memory["steps"])
        return memory["steps"].repeat(width)[:, None] / 10, {}, memory

    def adapt(self, memory, batch):
        return {"steps": memory["steps"] + 1}


def test_the_curve_of_a_gradient_agent_ends_after_its_last_step():
    benchmark = counters(lengths=(1, 1), adaptation_episodes=2, adaptation_steps=2)
    result = evaluate(Stepping(benchmark.spec), benchmark).to_dict()
    curve = result["adaptation_curve"]
    assert [each["gradient_steps"] for each in curve] == [0, 0, 1, 1, 2]
    assert [each["average_return"] for each in curve] == pytest.approx([0, 0, 0.1, 0.1, 0.2])
    assert result["replay_control"]["average_return"] == 0
    assert result["new_goal"]["average_return"] == pytest.approx(0.2)


def test_scored_episodes_that_a_guessed_horizon_ends_are_counted():
    benchmark = counters(lengths=(5, None), adaptation_episodes=0, episodes=1)
    assert evaluate(Tallying(benchmark.spec), benchmark).cut_by_guessed_horizon == 0
    guessed = dataclasses.replace(benchmark, spec=benchmark.spec.with_default_horizon())
    record = evaluation_record(evaluate(Tallying(guessed.spec), guessed), {}, 0, 0)
    assert record["cut_by_guessed_horizon"] == 2
    assert "2 scored episodes, by a guessed time limit of 1,000" in evaluation_text("toy", record)
