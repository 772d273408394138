site_name: metarl
site_description: Meta-RL and multi-task RL research on a laptop
site_dir: build/site
use_directory_urls: false
strict: true
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, metarl]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the site loads nothing from other hosts
  features: [content.code.copy, navigation.footer, navigation.indexes, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/hooks.py:PublicSignatures]
            separate_signature: true
            line_length: 80
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home: index.md
  - install.md
  - tutorial.md
  - glossary.md
  - garage.md
  - Run:
      - training.md
      - resuming.md
      - python.md
      - scaling.md
  - Score:
      - evaluation.md
      - reports.md
      - sharing.md
  - Extend:
      - extending.md
      - tasks.md
      - environments.md
      - teams.md
      - engine.md
  - Algorithms:
      - algorithms/README.md
      - algorithms/rl2.md
      - algorithms/maml.md
      - algorithms/pearl.md
      - algorithms/varibad.md
      - algorithms/scout.md
      - algorithms/ppo.md
      - algorithms/off-policy.md
      - algorithms/multitask.md
      - algorithms/imitation.md
      - algorithms/offline.md
      - algorithms/pets.md
  - aids.md
  - results.md
  - performance.md
  - Python API:
      - Public names: api.md
      - api/tasks-and-benchmarks.md
      - api/task-samplers.md
      - api/algorithms.md
      - api/your-own-method.md
      - api/running.md
      - api/trained-agents.md
      - api/errors.md
  - Reference:
      - reference/flags.md
      - reference/presets.md
      - reference/benchmarks.md
      - reference/runs.md
  - Project:
      - architecture.md
      - contributing.md
      - changelog.md
