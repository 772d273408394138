"""Coarse physics: a model whose steps take fewer, longer substeps than the official five."""

import mujoco

from metarl.envs.metaworld.suites import SUBSTEPS

_NO_IMPLICIT_DAMPING = int(mujoco.mjtDisableBit.mjDSBL_EULERDAMP)


class Substeps:
    """Sets the number of substeps into which a model's steps are divided.

    MuJoCo damps the joints after it has solved for the contacts, so a held object and the hand get
    different accelerations. With long substeps, the object slips out. A coarse model therefore has
    that damping as added inertia, which is the same implicit step, but one that the solver sees.
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        self.count = SUBSTEPS
        self._model = model
        self._timestep = model.opt.timestep
        self._flags = model.opt.disableflags
        self._armature = model.dof_armature.copy()
        self._inertia = model.dof_M0.copy()  # which MuJoCo reads for a lone slide or hinge

    def set(self, count: int) -> None:
        if count == self.count:
            return
        model = self._model
        coarse = count != SUBSTEPS
        model.opt.timestep = self._timestep * (SUBSTEPS / count)
        model.opt.disableflags = self._flags | (_NO_IMPLICIT_DAMPING if coarse else 0)
        added = model.opt.timestep * model.dof_damping if coarse else 0.0
        model.dof_armature[:] = self._armature + added
        model.dof_M0[:] = self._inertia + added
        self.count = count
