import json

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils.conversions import parallel_to_aec, turn_based_aec_to_parallel

import metarl
from benchmarks.results.problems import BEST_RETURN, Vault
from metarl import InputError, LocalSampler, gymnasium_benchmark, make_benchmark
from metarl.cli.main import main
from metarl.envs.adapters import as_gymnasium
from metarl.runs.snapshots import Snapshots
from tests.toys import score, smoke, train
from tests.training.interrupting import Killed, plain, resume, start

SPREAD = "mpe2.simple_spread_v4:parallel_env"
either_form = pytest.mark.parametrize("team", ["shared", "central"])


class Game(ParallelEnv):
    """Two members, for `length` steps. Subclasses say what they see, do and earn."""

    metadata = {"name": "game"}  # noqa: RUF012
    possible_agents, render_mode = ("a", "b"), None
    length, sight, moves = 2, spaces.Discrete(2), spaces.Discrete(2)

    def observation_space(self, agent):
        return self.sight

    def action_space(self, agent):
        return self.moves

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        self.cues = dict(zip("ab", np.random.default_rng(seed).integers(2, size=2), strict=True))
        return {n: self.seen(n) for n in self.agents}, {n: self.info(n) for n in self.agents}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(self.action_space(name).contains(actions[name]) for name in actions)
        rewards, self.time = self.rewards(actions), self.time + 1
        ended = {name: self.time == self.length or self.leaves(name) for name in actions}
        self.agents = [name for name in actions if not ended[name]]
        seen, infos = ({name: of(name) for name in actions} for of in (self.seen, self.info))
        return seen, rewards, ended, dict.fromkeys(actions, False), infos

    def seen(self, name):
        return 0

    def info(self, name):
        return {}

    def leaves(self, name):
        return False

    def rewards(self, actions):
        return dict.fromkeys(actions, 0.0)


class Sacrifice(Game):
    """a leaves at once. If it paid 1 as it went, b earns 5 two steps later."""

    length = 3

    def leaves(self, name):
        return name == "a"

    def rewards(self, actions):
        if self.time == 0:
            self.paid = actions["a"]
            return {"a": -float(self.paid), "b": 0.0}
        return {"b": 5.0 * self.paid * (self.time == 2)}


class Recall(Game):
    """Each is shown a cue of its own at first, and is paid for naming it at the end."""

    length, sight = 3, spaces.Discrete(3)

    def seen(self, name):
        return 2 if self.time else self.cues[name]

    def rewards(self, actions):
        return {n: float(self.time == 2 and actions[n] == self.cues[n]) for n in actions}


class Mixed(Game):
    moves = spaces.Dict({"push": spaces.Box(2, 6, (2,)), "call": spaces.Discrete(3, start=1)})

    def rewards(self, actions):
        a, b = actions["a"], actions["b"]
        misses = abs(a["push"] - 3).mean() + abs(b["push"] - 5).mean()
        return dict.fromkeys(actions, (a["call"] == 1) + (b["call"] == 3) * 1.0 - misses)


class MaskInInfo(Game):
    moves = spaces.Discrete(3)

    def info(self, name):
        return {"action_mask": np.arange(3) == self.cues[name] + 1}

    def rewards(self, actions):
        return {name: float(actions[name] == self.cues[name] + 1) for name in actions}


class Pennies(Game):
    def rewards(self, actions):
        won = float(actions["a"] == actions["b"])
        return {"a": won, "b": 1 - won}


class Unlike(Game):
    def action_space(self, agent):
        return spaces.Discrete(2 if agent == "a" else 3)


def trained(game, team, epochs, **settings):
    sizes = {"policy_sizes": (32,), "critic_sizes": (32,), "slots_per_family": 16}
    quick = {"slot_steps": 12, "learning_rate": 5e-3, "gae_lambda": 0.95} | sizes
    recipe = metarl.preset("ppo", gymnasium_benchmark(game, team=team), **quick | settings)
    algorithm = metarl.PPO(recipe.benchmark, recipe.config)
    train(algorithm, epochs)
    return algorithm


def deterministic_return(algorithm):
    return score(algorithm, goals=1, adaptation_episodes=0, episodes=20)["average_return"]


@pytest.mark.slow
@either_form
def test_a_team_earns_the_vaults_best_return(team):
    result = score(trained(Vault, team, 40), goals=1, adaptation_episodes=0, episodes=50)
    assert (result["success_rate"], result["average_return"]) == (1, pytest.approx(BEST_RETURN))


@pytest.mark.slow
@either_form
def test_an_untrained_team_obeys_masks_in_observations_and_in_infos(team):
    def played(game, **keywords):
        algorithm = smoke("ppo", gymnasium_benchmark(game, team=team, **keywords))
        sampler, tasks = LocalSampler(shards=1), algorithm.benchmark.train.sample(1) * 20
        shards = sampler.start(algorithm.agent, tasks, np.random.default_rng(0))
        return sampler.collect(algorithm.agent, shards)[0]

    batch = played(Vault, info_keys=["far.jammed"])
    assert (batch.env_infos["far.jammed"][batch.valid] == 0).all()
    assert (played(MaskInInfo).rewards == 1).all()


def test_the_teams_reward_is_the_mean_and_it_succeeds_when_the_last_member_has():
    env, rewards, flags, present = as_gymnasium(game := Vault()), [], [], []
    env.reset(seed=0)
    for _ in range(4):
        keys = {name: own[game.higher[name]] for name, own in game.keys.items()}
        seen, reward, terminated, truncated, info = env.step([keys.get("near", 0), keys["far"]])
        rewards, flags = [*rewards, reward], [*flags, info["success"]]
        present.append([view["present"] == [True] for view in seen["members"]])
    assert rewards == pytest.approx([-0.1, 0.4, -0.05, 0.45])
    assert (flags, terminated, truncated) == ([False, False, False, True], True, False)
    assert present == [[True, True], [False, True], [False, True], [False, False]]


@pytest.mark.slow
def test_a_time_limit_leaves_the_members_in_view_for_the_critic():
    env = as_gymnasium(make_benchmark(SPREAD, team="central").train.sample(1)[0].make_env())
    env.reset(seed=0)
    *_, (seen, _, terminated, truncated, _) = (env.step([0, 0, 0]) for _ in range(25))
    assert (terminated, truncated) == (False, True)
    assert all(view["present"] == [True] and view["observation"].any() for view in seen["members"])


@pytest.mark.parametrize(
    ("fallen", "ends", "present"),
    [("ab", (True, False), [False, False]), ("a", (False, True), [False, True])],
)
def test_a_member_that_terminates_at_the_time_limit_has_no_future(fallen, ends, present):
    class Falls(Game):
        length = 1

        def step(self, actions):
            seen, rewards, _, _, infos = super().step(actions)
            return seen, rewards, {n: n in fallen for n in "ab"}, dict.fromkeys("ab", True), infos

    env = as_gymnasium(Falls())
    env.reset(seed=0)
    seen, _, *found, _ = env.step([0, 0])
    assert tuple(found) == ends
    assert [view["present"] == [True] for view in seen["members"]] == present


@pytest.mark.slow
def test_a_shared_members_action_depends_on_its_own_observation_alone():
    agent = smoke("ppo", make_benchmark(SPREAD, team="shared")).agent
    seen = np.random.default_rng(0).random((1, agent.spec.observation_size), np.float32)
    other = seen.copy()
    other[:, -10:-1] += 1  # the last member's
    with torch.inference_mode():
        extras = [agent.act(agent.initial_state([""]), each, None)[1] for each in (seen, other)]
    changed = extras[0]["distribution"] != extras[1]["distribution"]
    assert changed.any(-1).tolist() == [[False, False, True]]


def test_the_policy_learns_from_no_step_of_a_member_that_has_left():
    algorithm = smoke("ppo", gymnasium_benchmark(Sacrifice, team="shared"), slot_steps=6)
    counts, improve = [], algorithm.learner.policy_update.improve
    algorithm.learner.policy_update.improve = lambda batch, *rest: (
        counts.append(batch.steps) or improve(batch, *rest)
    )
    train(algorithm, 1)
    assert counts == [2 * (1 + 3)]


@pytest.mark.slow
@either_form
def test_a_member_that_leaves_gets_credit_for_what_the_team_earns_later(team):
    assert deterministic_return(trained(Sacrifice, team, 10)) == (5 - 1) / 2


@pytest.mark.slow
@pytest.mark.parametrize("core", ["gru", "transformer"])
def test_each_member_has_a_memory_of_its_own(core):
    assert (
        deterministic_return(trained(Recall, "shared", 25, core=core, core_size=16, slot_steps=13))
        == 1
    )


@pytest.mark.slow
@either_form
def test_members_with_numbers_and_choices_each_get_their_own(team):
    assert deterministic_return(trained(Mixed, team, 40)) > 3  # of 4


@pytest.mark.slow
@either_form
def test_random_starts_come_before_a_teams_episode(team):
    class Clock(Game):
        length, sight, moves = 8, spaces.Box(0, 8, (1,)), spaces.Box(-1, 1, (1,))

        def seen(self, name):
            return np.array([self.time], np.float32)

    algorithm = smoke("ppo", gymnasium_benchmark(Clock, team=team), random_start_steps=3)
    sampler = algorithm.aids.around(LocalSampler(shards=1))
    tasks = algorithm.benchmark.train.sample(50, with_replacement=True)
    batch, _ = sampler.collect(
        algorithm.agent, sampler.start(algorithm.agent, tasks, algorithm.rng)
    )
    assert set(batch.observations[:, 0, 0]) == {0, 1, 2, 3}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("team", "settings"), [("shared", {"core": "lstm"}), ("shared", {}), ("central", {})]
)
def test_a_team_resumes_exactly(team, settings, tmp_path):
    def build():
        return smoke("ppo", make_benchmark(SPREAD, team=team), slot_steps=11, **settings)

    start(tmp_path / "whole", build(), 66, goals=0)
    with pytest.raises(Killed):
        start(tmp_path / "broken", build(), 66, 3, 0)
    resume(tmp_path / "broken", trust_code=True)
    states = (plain(Snapshots(tmp_path / run).load("last")) for run in ("whole", "broken"))
    np.testing.assert_equal(*states)


@pytest.mark.slow
def test_the_commands_take_both_forms(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for team in ("shared", "central"):
        words = f"train ppo {SPREAD} --team {team} --preset smoke --sampler local --log-dir {team}"
        assert main(words.split()) == 0
        returns = []
        for flags in ([], ["--sampled-actions"]):
            capsys.readouterr()
            assert main(["evaluate", team, "--trust-code", "--save", "--json", *flags]) == 0
            returns.append(json.loads(capsys.readouterr().out)["average_return"])
        assert returns[0] != returns[1]
    assert main(["report", "shared", "central"]) == 0
    pairs = (tmp_path / "report/table-pairs.md").read_text()
    assert "team=shared" in pairs and "team=central" in pairs

    assert main(["export", "shared", "--trust-code"]) == 0
    agent = metarl.load("shared", trust_code=True)
    episode, program = agent.play(agent.task()), torch.export.load("policy.pt2").module()
    first = torch.tensor(0.0), torch.tensor(True), {}
    for member, seen in enumerate(episode.observations[0, 15:].reshape(3, -1)):
        view = torch.cat([torch.ones(5), torch.eye(3)[member], torch.from_numpy(seen)])
        assert program(view, *first)[0] == episode.actions[0][member]


def test_leave_out_names_an_entry_of_each_members_observation():
    class Chatty(Game):
        sight = spaces.Dict({"place": spaces.Discrete(2), "note": spaces.Text(5)})

        def seen(self, name):
            return {"place": 1, "note": "hello"}

    benchmark = gymnasium_benchmark(Chatty, team="shared", leave_out=["note"])
    assert benchmark.spec.observation_size == 2 * (2 + 2 + 1)
    train(smoke("ppo", benchmark, slot_steps=4), 1)


def turns():
    return parallel_to_aec(Game())


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: gymnasium_benchmark(Vault), "2 members: give --team shared"),
        (lambda: make_benchmark("CartPole-v1", team="shared"), "needs a PettingZoo"),
        (lambda: gymnasium_benchmark(Pennies, team="central"), "competitive: a and b"),
        (lambda: make_benchmark("mpe2.simple_tag_v4:parallel_env", team="central"), "competitive"),
        (lambda: make_benchmark("mpe2.simple_crypto_v3:parallel_env", team="central"), "compet"),
        (lambda: gymnasium_benchmark(turns, team="shared"), "turn-based.*parallel_env"),
        (
            lambda: gymnasium_benchmark(lambda: turn_based_aec_to_parallel(turns()), team="shared"),
            "turn-based",
        ),
        (lambda: gymnasium_benchmark(Unlike, team="shared"), "different spaces.*central"),
        (
            lambda: gymnasium_benchmark(
                Game, team="shared", wrappers=[gymnasium.wrappers.FlattenObservation]
            ),
            "may not change the team's spaces",
        ),
        (
            lambda: smoke("rl2", gymnasium_benchmark(Game, team="shared")),
            "rl2 can't train a shared",
        ),
        (
            lambda: metarl.GAIL(gymnasium_benchmark(Game, team="shared")),
            "gail can't train a shared",
        ),
        (
            lambda: smoke("ppo", gymnasium_benchmark(Game, team="shared"), vime="forward"),
            "shared team can't take vime",
        ),
    ],
)
def test_what_a_team_cannot_play_is_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()


@pytest.mark.parametrize("game", ["simple_speaker_listener_v4", "simple_reference_v3"])
def test_other_cooperative_games_are_not_taken_for_competitive(game):
    train(smoke("ppo", make_benchmark(f"mpe2.{game}:parallel_env", team="central")), 1)
