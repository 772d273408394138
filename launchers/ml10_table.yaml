# Meta-RL methods on ML10 at one budget, with every training aid and with none:
#
#   metarl sweep --config launchers/ml10_table.yaml
#
# It takes a few hours on two cores, and writes the table to report/table-summary.md.
# The same command carries on after a stop, and trains only what is new.

benchmark: ml10
steps: 2000000
seeds: [50, 51, 52]  # no preset was tuned on these
grid:
  aids: [none, all]
  algorithm:
    - rl2
    - maml
    - pearl
    - varibad
    # Add a method of yours as one more line, such as:
    # - my_module:MyMethod

# The test families stay unseen.
evaluation_goals: 0
evaluate: [train, validation]
scored_goals: 3
log_dir: data/local/ml10-table
