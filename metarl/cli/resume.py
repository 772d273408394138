"""Carry on with a stopped run."""

from collections.abc import Sequence
from typing import Any

from metarl.cli.learners import follows, learners
from metarl.cli.options import (
    Parser,
    add_outputs,
    add_run,
    add_settings,
    load_outputs,
    logging_to,
    unused_settings,
    warn_of_unused,
)
from metarl.runs.config import DeviceConfig, TrainConfig, device_to_resume_on, parse_epoch
from metarl.runs.directory import (
    find_run,
    read_config,
    reading_config,
    require_no_links,
    require_unlocked,
)
from metarl.runs.trust import require_trust
from metarl.sampling.backends import make_sampler, require_startable
from metarl.sampling.config import SamplerConfig
from metarl.system.imports import loading
from metarl.system.resources import limited_to
from metarl.system.watchdog import setting_up


def add_arguments(parser: Parser, words: Sequence[str]) -> None:
    parser.usage = "metarl resume RUN [flags]"
    parser.epilog = (
        "--steps is the run's new total, and schedules keep their first length. "
        "Every other setting is the run's own."
    )
    add_run(parser, epochs="first|last|N")
    add_outputs(parser)
    add_settings(
        parser,
        "run",
        TrainConfig,
        DeviceConfig,
        SamplerConfig,
        only=(
            "steps",
            "minutes",
            "memory_gb",
            "device",
            "sampler",
            "workers",
            "timeout",
            "ray_address",
            "learners",
        ),
        show_defaults=False,
    )


def run(arguments: dict[str, Any]) -> None:
    directory = find_run(arguments["run"])
    limits = TrainConfig.among(arguments)
    # Refuse bad values now, before the seconds that imports and workers take.
    TrainConfig(**limits)
    DeviceConfig(**DeviceConfig.among(arguments))
    parse_epoch(arguments["from_epoch"])
    config = read_config(directory)
    require_trust(directory, config, arguments["trust_code"])
    with reading_config(directory):
        shards, before = config["sampler"]["shards"], config["sampler"]["learners"]
        device = arguments.get("device") or device_to_resume_on(config)
    given = {"learners": before} | SamplerConfig.checked_among(arguments)
    uneven = given["learners"] != before and shards % given["learners"]
    sampling = SamplerConfig.for_shards(None if uneven else shards, **given)
    if writes := not follows(sampling.learners):
        require_unlocked(directory)
    if not arguments["trust_code"]:
        require_no_links(directory)

    require_startable(sampling, limits.get("memory_gb"))
    with (
        make_sampler(sampling) as sampler,
        learners(sampling, device, arguments["words"]) as device,
    ):
        with loading():
            from metarl.training.distributed import require_learners_fit
            from metarl.training.trainer import Trainer

            trainer = Trainer()
            with setting_up(sampling.timeout), limited_to(limits.get("memory_gb")):
                algorithm = trainer.restore(
                    directory,
                    from_epoch=arguments["from_epoch"],
                    trust_code=arguments["trust_code"],
                    device=device,
                )
        require_learners_fit(algorithm, sampling.learners)
        warn_of_unused(unused_settings(arguments, sampling))
        with logging_to(load_outputs(arguments) if writes else [], directory):
            trainer.resume(sampler, **limits)
