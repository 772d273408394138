"""Whatever a release's algorithm.pkl or benchmark.pkl could name is still found."""

import json
from pathlib import Path

import pytest

from metarl.runs import migrations

RECORDS = sorted(Path(__file__).parent.glob("*/pickled.json"))


@pytest.mark.parametrize("record", RECORDS, ids=lambda path: path.parent.name)
def test_every_pickled_name_resolves_to_a_class_or_function(record):
    find_class, lost = migrations.find_class, []
    for module, names in json.loads(record.read_text()).items():
        for name in names:
            try:
                assert callable(find_class(module, name)), f"{module}:{name}"
            except (AttributeError, ImportError):
                lost.append(f"{module}:{name}")
    assert lost == []
