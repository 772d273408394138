"""A user's aid, which recorded runs name. Never edit it to pass."""

import numpy as np

import metarl


class Homeward(metarl.Aid):
    """Shows the distance from the origin, and charges for it by a weight that fades."""

    saved = ("batches",)

    def __init__(self, weight: float = 0.1):
        self.weight, self.batches = weight, 0

    def features(self, observations, history):
        return np.hstack([observations, np.linalg.norm(observations, axis=1, keepdims=True)])

    def rewards(self, batch):
        self.batches += 1
        return batch.rewards - self.weight / self.batches * batch.observations[..., -1]
