import json
from functools import partial

import pytest

from tests.support.datasets import TINY_CTC_CONFIG, write_dataset
from tests.support.models.random_checkpoints import write_khmer_checkpoint


@pytest.fixture
def create_dataset(tmp_path):
    return partial(write_dataset, tmp_path / "dataset")


@pytest.fixture
def tiny_gigaam(create_gigaam_checkpoint):
    return create_gigaam_checkpoint("tiny")


@pytest.fixture(scope="session")
def tiny_ctc(tmp_path_factory):
    return write_khmer_checkpoint(tmp_path_factory.mktemp("ctc"), layerdrop=0.0, **TINY_CTC_CONFIG)


@pytest.fixture
def run_finetune(run_cli, tmp_path):
    """Return a function that runs `earmark finetune` with the TOML `config`. It returns report and log."""

    def run_command(dataset, model, *flags, out="out", config=""):
        config_path = tmp_path / "config.toml"
        config_path.write_text(config)
        result = run_cli(
            "finetune", dataset, "--model", model, "--out", tmp_path / out, "--config", config_path, *flags
        )
        assert result.exit_code == 0, result.stderr
        return json.loads((tmp_path / out / "report.json").read_text()), result.stderr

    return run_command
