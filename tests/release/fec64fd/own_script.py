"""A user's script, whose runs hold its algorithm and its benchmark as pickles."""

import dataclasses

import torch

import metarl


@dataclasses.dataclass(frozen=True)
class DecayingConfig(metarl.RL2Config):
    decay: float = 0.01


class Decaying(metarl.RL2):
    """RL2 whose weights decay once an epoch."""

    name, config_type = "decaying", DecayingConfig

    def train_epoch(self, sampler, progress):
        with torch.no_grad():
            for weights in self.agent.parameters():
                weights *= 1 - self.config.decay
        return super().train_epoch(sampler, progress)


def train(name, kind, benchmark, **aids):
    sizes = {"encoder_sizes": (6,), "core_size": 4, "head_sizes": (), "critic_sizes": (4,)}
    config = kind.config_type(
        trials=4, episode_length=10, passes=2, minibatches=2, learning_rate=0.02, **sizes, **aids
    )
    with metarl.LocalSampler(shards=1) as sampler:
        metarl.Trainer(metarl.ExperimentContext(name)).train(
            kind(benchmark, config),
            sampler,
            metarl.TrainConfig(steps=200, threads=1, evaluation_goals=0),
        )


if __name__ == "__main__":
    reach = metarl.make_benchmark("ml1:reach-v3")
    train("script-algorithm", Decaying, reach, offsets=True, action_repeat=2, success_bonus=1.0)

    families = {"train_families": ["reach-v3", "push-v3"], "test_families": ["reach-wall-v3"]}
    both = metarl.make_benchmark("metaworld", **families)
    curriculum = dataclasses.replace(both, train=metarl.UnsolvedSampler(both.train))
    train("script-benchmark", metarl.RL2, curriculum, offsets=True, disguise=0.02)
