import math

import pytest
import torch

import metarl
from metarl.learners.aux_losses import GoalPrediction, RewardPrediction
from tests.toys import Counter, families_of, smoke, train

NAVIGATION = metarl.make_benchmark("navigation", horizon=10).spec


def test_the_losses_match_worked_numbers():
    reward = RewardPrediction(1, metarl.make_benchmark("bandit", arms=2).spec, reward_weight=2)
    reward.predictor = torch.nn.Linear(3, 1, bias=False)
    reward.predictor.weight.data = torch.tensor([[1.0, 10, 20]])
    part = {"actions": torch.tensor([[0, 1]]), "rewards": torch.tensor([[math.sinh(9), 0]])}
    found = reward(torch.tensor([[[1.0], [-17]]]), part)["RewardLoss"]
    assert found.tolist() == [pytest.approx([2 * 2**2, 2 * 3**2])]

    goal = GoalPrediction(2, NAVIGATION, goal_weight=0.5)
    goal.predictor = torch.nn.Identity()
    assert (
        goal(torch.tensor([[[4.0, 5]]]), {"goals": torch.ones(1, 1, 2)})["GoalLoss"].item() == 2.5
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loss", "column", "share"), [("goal", "GoalLoss", 0.6), ("reward", "RewardLoss", 0.2)]
)
def test_the_policys_memory_learns_what_only_its_rewards_tell(loss, column, share):
    settings = {
        "trials": 64,
        "core_size": 32,
        "learning_rate": 5e-3,
        "passes": 4,
        "initial_std": 0.1,
    }
    benchmark = metarl.make_benchmark("navigation", horizon=10)
    algorithm = smoke("rl2", benchmark, aux_loss=[loss], final_learning_rate_scale=1, **settings)
    losses = [epoch.statistics[column] for epoch in train(algorithm, 25)]
    assert losses[-1] < share * losses[0]


class Spy(metarl.AuxLoss):
    needs = ("rewards", "next_inputs", "families")

    def __init__(self, width, pull=0.0):
        super().__init__()
        self.pull, self.parts = pull, []

    def forward(self, features, part):
        self.parts.append(part)
        return {"Pull": self.pull * features.square().mean(-1)}


@pytest.mark.parametrize("name", ["rl2", "ppo"])
def test_a_users_loss_gets_each_steps_own_figures_and_moves_the_policy(name):
    def trained(**settings):
        benchmark = families_of(4, long=Counter, short=lambda: Counter(length=2))
        algorithm = smoke(name, benchmark, normalise_inputs=False, **settings)
        train(algorithm, 1)
        return algorithm

    plain, idle, pulling = (
        trained(),
        trained(aux_loss=[Spy]),
        trained(aux_loss=[Spy], aux_loss_pull=9),
    )
    torch.testing.assert_close(idle.agent.state_dict(), plain.agent.state_dict())
    first = [next(each.agent.parameters()) for each in (plain, pulling)]
    assert not first[0].allclose(first[1])
    parts = idle.learner.policy_update.aux_losses[0].parts
    steps = {
        k: torch.cat([p[k][p["weights"] > 0] for p in parts])
        for k in (*Spy.needs, "inputs", "actions")
    }
    # It observes its step count, so the last step leads to the horizon and not to a reset.
    assert steps["next_inputs"][:, 0].equal(steps["inputs"][:, 0] + 1)
    assert steps["rewards"].allclose(steps["actions"][:, 0].clamp(-1, 1))
    assert [steps["next_inputs"][steps["families"] == f, 0].max() for f in (0, 1)] == [4, 2]


class Wide(Spy):
    def forward(self, features, part):
        return {"Wide": features}


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("goal", "needs a benchmark whose spec has a goal_size"),
        (Wide, "must give a Wide for each step"),
    ],
)
def test_a_mistake_is_named(loss, message):
    with pytest.raises(metarl.InputError, match=message):
        train(smoke("ppo", families_of(4, one=Counter), aux_loss=[loss]), 1)
