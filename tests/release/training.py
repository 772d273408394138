"""The tiny runs that are recorded of a release."""

import json
import runpy
import shutil
import zipfile
from pathlib import Path

import numpy as np

from tests.release.probes import command

OWN_CODE = Path(__file__).with_name("fec64fd")

_TINY = "--preset smoke --threads 1 --shards 1 --sampler local --evaluation-goals 0"
_ML = "metaworld --train-families reach-v3 push-v3 --test-families reach-wall-v3"
_MT = "metaworld --train-families reach-v3 reach-wall-v3"
_ML1, _MT1 = "ml1:reach-v3", "mt1:reach-v3"
_NAVIGATION = "navigation --horizon 6"
_PENDULUM = "Pendulum-v1 --horizon 10"

# A high learning rate makes the actions depend on every input after a few updates.
_LEARN = "--critic-sizes 4 --learning-rate 0.02"
_RL2 = f"{_LEARN} --encoder-sizes 6 --core-size 4 --head-sizes 4 --trials 4 --steps 200"
_RL2_SHORT = f"{_RL2} --episode-length 10"
_MLP = f"{_LEARN} --policy-sizes 6"
_PPO = f"{_MLP} --slots-per-family 2 --slot-steps 11 --steps 60"
_SAC = f"{_MLP} --slot-steps 3 --collections 2 --batch-size 8 --replay-size 200"
_PEARL = (
    f"{_MLP} --encoder-sizes 6 --tasks 2 --updates 4 --batch-size 8 --context-size 4 "
    "--replay-size 200"
)
_VIME = "--vime forward --vime-sizes 3 --vime-updates 2"
_IMITATION = "--offsets --demonstrations demonstrations.npz --reward-sizes 4"
_TUNED = "--offsets --action-repeat 2 --success-bonus 3 --reward-slope --compress-rewards"
_EVERY_AID = (
    f"{_TUNED} --no-orientations --disguise 0.04 --object-bonus 1 --task-sampler unsolved "
    "--episode-length 10"
)
_SAC_AIDS = "--offsets --action-repeat 2 --success-bonus 3 --episode-length 10 --steps 40"

# Enough to hold a later release to: each kind of state that a snapshot keeps, once.
FEW = {
    "rl2-every-aid": f"rl2 {_ML} {_RL2} {_EVERY_AID}",
    "pearl-aids": f"pearl {_ML1} {_PEARL} --offsets --action-repeat 4 --episode-length 14 "
    "--reward-slope --goal-weight 0.1 --latent-size 3 --disguise 0.04 --success-bonus 3 --steps 90",
    "sac-aids": f"sac {_MT} {_SAC} {_SAC_AIDS}",
    "ppo-overlap": f"ppo {_MT} {_PPO} --offsets --random-start-steps 15 --object-bonus 1 --overlap",
    "maml-vime": f"maml {_ML1} --policy-sizes 6 {_VIME} --offsets --action-repeat 2 --max-kl 0.2 "
    "--episode-length 6 --steps 60",
    "dqn-priorities": "dqn CartPole-v1 --horizon 10 --policy-sizes 6 --learning-rate 0.02 "
    "--priority-exponent 0.6 --replay-size 25 --steps 40",
}
# What else format 1 could hold. Some of these flags have gone since.
REST = {
    "scout": f"scout {_ML} {_RL2_SHORT} {_TUNED}",
    "varibad": f"varibad {_ML1} {_MLP} {_TUNED} --encoder-size 4 --decoder-sizes 4 --latent-size 2 "
    "--episode-length 10 --steps 200",
    "pets": "pets pendulum-dynamics --horizon 8 --model-sizes 6 --latent-size 2 --replay-size 200 "
    "--learning-rate 0.02 --steps 40",
    "own-subclass": f"own_methods:Shrinking {_ML} {_RL2} {_EVERY_AID} --shrink 0.01",
    "own-algorithm": "own_methods:Reinforce bandit --steps 500",
    "rl2-slope": f"rl2 {_ML1} {_RL2_SHORT} --reward-slope",
    "rl2-previous": f"rl2 {_ML} {_RL2_SHORT} --previous-observation --offsets",
    "rl2-previous-no-orientations": f"rl2 {_ML} {_RL2_SHORT} --previous-observation "
    "--no-orientations --reward-slope --compress-rewards",
    "rl2-overlap": f"rl2 {_ML1} {_RL2_SHORT} --overlap --offsets --disguise 0.04 --reward-slope",
    "rl2-transformer": f"rl2 {_NAVIGATION} {_RL2} --core transformer --core-layers 1 "
    "--core-heads 2",
    "rl2-goal-loss": f"rl2 {_ML1} {_RL2_SHORT} --aux-loss goal --offsets --disguise 0.04",
    "pearl-next-observation": f"pearl {_ML1} {_PEARL} --next-observation-in-context --offsets "
    "--episode-length 4 --steps 30",
    "sac-overlap": f"sac {_MT1} {_SAC} {_SAC_AIDS} --overlap --steps 20",
    "sac-learners": f"sac {_PENDULUM} {_SAC} --learners 2 --shards 2 --slots-per-family 2 "
    "--steps 30",
    "ppo-rule-trunk": f"ppo {_MT} {_PPO} --gradient-rule pcgrad --trunk paco",
    "ppo-vime": f"ppo {_MT1} {_PPO} {_VIME} --offsets --slot-steps 5 --steps 20",
    "gail": f"gail {_MT1} {_PPO} {_IMITATION} --slot-steps 5 --steps 20",
    "gail-sac": f"gail-sac {_MT1} {_SAC} {_IMITATION} --steps 12",
    "td3-hindsight": f"td3 FetchReach-v4 --horizon 5 {_SAC} --hindsight future --hindsight-goals 1 "
    "--target-noise-clip 0.1 --steps 12",
    "team": f"ppo mpe2.simple_spread_v4:parallel_env --team shared --horizon 8 {_PPO}",
    # With this seed, the best epoch is neither the first nor the last.
    "all-snapshots": f"ppo {_PENDULUM} {_PPO} --snapshot-mode all --seed 7",
    "trpo-gone-flags": f"trpo {_PENDULUM} {_PPO} --backtracks 4 --schedule cosine",
    "a2c-gone-flags": f"a2c {_PENDULUM} {_PPO} --collections 1 --rmsprop-decay 0.9 "
    "--final-learning-rate-scale 0.5",
    "acktr-gone-flags": f"acktr {_PENDULUM} {_PPO} --collections 1 --kfac-damping 0.1 "
    "--kfac-decay 0.8 --final-learning-rate-scale 0.5",
    "fine-tuned": f"rl2 {_ML1} --init-from rl2-every-aid {_RL2_SHORT}",
    "own-borrowed-config": f"own_methods:Borrower {_ML} {_EVERY_AID} --trials 2 --steps 100 "
    "--learning-rate 0.02",
    "own-parts": f"rl2 {_NAVIGATION} {_RL2} --core own_methods:Recent --core-window 3 "
    "--aux-loss own_methods:PredictReward",
}
# What only later formats can hold.
LATER = {
    "own-aid": f"rl2 {_NAVIGATION} {_RL2} --aid tests.release.own_aids:Homeward --aid-weight 0.5",
    "own-algorithm-aided": f"own_methods:Borrower {_ML1} {_TUNED} --disguise 0.04 --trials 2 "
    "--steps 60 --learning-rate 0.02",
}
SCRIPTED = ("script-algorithm", "script-benchmark")


def train(folder, everything):
    """Train in the current directory, and keep in `folder` what opens and resumes each run."""
    runs = FEW | (REST if everything else LATER)
    if everything:
        _write_demonstrations()
        shutil.copy("demonstrations.npz", folder)
        # By a relative path, because a pickled function holds its file's name.
        runpy.run_path(shutil.copy(OWN_CODE / "own_script.py", "."), run_name="__main__")
    for name, words in runs.items():
        algorithm, benchmark, flags = words.split(maxsplit=2)
        command(f"train {algorithm} {benchmark} {_TINY} {flags} --log-dir {name}")
    for name in (*runs, *(SCRIPTED if everything else ())):
        _keep(name, folder / name)


def _write_demonstrations():
    """Two short episodes, in the imitation library's format."""
    rng = np.random.RandomState(0)
    np.savez_compressed(
        "demonstrations.npz",
        obs=rng.normal(0.3, 0.1, (12, 39)).astype(np.float32),
        acts=rng.uniform(-1, 1, (10, 4)).astype(np.float32),
        indices=[5],
        terminal=[False, False],
    )


def _keep(run, target):
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(run, target, ignore=shutil.ignore_patterns(".lock", "debug*.log", "events.*"))
    text = (target / "config.json").read_text()
    (target / "config.json").write_text(text.replace(f"{Path.cwd()}/", ""))  # a parent's path
    if json.loads(text)["snapshots"]["snapshot_mode"] == "last":
        for spare in sorted(target.glob("snapshots/epoch-*.pt"))[:-1]:
            spare.unlink()
    for path in target.glob("snapshots/*.pt"):
        _deflate(path)


def _deflate(path):
    """Compress the zip archive that PyTorch wrote. It reads the same records from either."""
    with zipfile.ZipFile(path) as archive:
        records = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in records.items():
            archive.writestr(zipfile.ZipInfo(name), contents, zipfile.ZIP_DEFLATED)
