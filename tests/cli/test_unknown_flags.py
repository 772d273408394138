import pytest

from metarl.cli.main import main


@pytest.mark.parametrize(
    ("words", "ending"),
    [
        ("evaluate run --threads 1", "it belongs to train and sweep; see metarl evaluate --help"),
        ("evaluate run --seeds 1", "it belongs to sweep; did you mean --seed?"),
        ("train rl2 bandit --json", "it belongs to evaluate; see metarl train --help"),
        ("evaluate run --verbose", "--verbose; see metarl evaluate --help"),
        ("evaluate run --famlies a", "did you mean --families?"),
        ("evaluate run --epoch 1", "did you mean --from-epoch?"),
        ("train rl2 bandit --log_dir a", "did you mean --log-dir?"),
    ],
)
def test_an_unknown_flag_gets_only_a_likely_guess(words, ending, capsys):
    assert main(words.split()) == 2
    assert capsys.readouterr().err.strip().endswith(ending)
