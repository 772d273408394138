"""The log's columns for an epoch's own rollouts."""

import statistics

from metarl.algos.base import Algorithm
from metarl.sampling.collectors import StreamCollector
from metarl.sampling.outcomes import Outcomes
from metarl.sampling.sampler import Sampler

_AVERAGED = ("SuccessRate", "AverageReturn")


def rollout_columns(
    algorithm: Algorithm,
    outcomes: Outcomes | None,
    sampler: Sampler,
    latest: dict[str, dict[str, float]],
) -> dict[str, float]:
    """An epoch's figures. `latest` holds each family's last ones, and is brought up to date.

    A family that the epoch didn't draw counts in the average with those, or else the average would
    follow the draw: a curriculum, for one, leaves out the families that are solved.
    """
    columns = {}
    if outcomes:
        by_gradient = algorithm.agent.adapts_by_gradient
        whole_trial = algorithm.benchmark.protocol_for(by_gradient=by_gradient).whole_trial
        columns = outcomes.columns("", whole_trial)
        for family, score in outcomes.by_family(whole_trial).items():
            # Some environments mention success only when it happens.
            unsaid = {"SuccessRate": 0.0} if "SuccessRate" in latest.get(family, {}) else {}
            own = unsaid | score.columns("")
            latest[family] = {name: own[name] for name in _AVERAGED if name in own}
            columns |= {f"{family}/{name}": value for name, value in latest[family].items()}
        for name in _AVERAGED:
            if values := [own[name] for own in latest.values() if name in own]:
                columns[f"Average/{name}"] = statistics.fmean(values)
    infos = sampler.infos.take()
    if isinstance(collector := getattr(algorithm, "collector", None), StreamCollector):
        # The sampler's are of the episodes that happened to end.
        infos = {column: infos[column] for column in infos if not column.endswith("/Final")}
        for name, value in collector.take_final_infos().items():
            infos[f"Info/{name.removeprefix('info/')}/Final"] = value
    return columns | infos
