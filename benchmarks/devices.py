"""Time the main recipes with the learner on the CPU and on the GPU, and print a table."""

import argparse

from benchmarks.rates import steps_a_second
from benchmarks.tables import line

RECIPES = (
    "rl2 ml10 --steps 48000",
    "rl2 ml10 --steps 48000 --overlap",
    "ppo mt50 --steps 100000",
    "sac mt10 --steps 48000",
    "maml ml10 --steps 90000",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="to set beside the CPU")
    other = parser.parse_args().device
    print(line(["Recipe", "Steps/s on cpu", f"On {other}", "Ratio"]), line(["---"] * 4), sep="\n")
    for words in RECIPES:
        here, there = (steps_a_second(f"{words} --device {device}") for device in ("cpu", other))
        print(
            line([f"`{words}`", f"{here:,.0f}", f"{there:,.0f}", f"{there / here:.2f}"]), flush=True
        )


if __name__ == "__main__":
    main()
