import math

import pytest

from earmark.errors import EarmarkError
from finetune.config import TrainingOptions, format_config, load_options, resolve_options


@pytest.mark.parametrize(
    "flag", ["--learning-rate", "--minutes", "--epochs", "--batch-seconds", "--patience"]
)
@pytest.mark.parametrize("value", [0, -1])
def test_non_positive_flag_is_refused(run_cli, tmp_path, flag, value):
    result = run_cli("finetune", tmp_path, "--model", "khmer", "--out", tmp_path / "out", f"{flag}={value}")
    assert result.exit_code == 1
    assert result.stderr.startswith(f"{flag} = {value}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learning_rate = 0", "learning_rate = 0: Input should be greater than 0"),
        ("learning_rate = nan", "learning_rate = nan"),
        ("minutes = nan", "minutes = nan"),
        ("lr = 1e-3", "lr = 0.001: there is no such option"),
        ("epochs = ", "is not valid TOML"),
    ],
)
def test_invalid_config_names_option_and_value(tmp_path, text, message):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(EarmarkError, match=message):
        load_options(str(tmp_path / "config.toml"))


def test_bundled_configs_hold_model_card_values():
    uzbek, khmer, sorani = map(load_options, ("uzbek", "khmer", "sorani"))
    assert (
        uzbek.max_steps,
        uzbek.batch_seconds,
        uzbek.learning_rate * uzbek.final_lr_ratio,
    ) == pytest.approx((8000, 468, 2e-6))
    assert (khmer.head_only_steps, khmer.learning_rate * khmer.head_lr_multiplier) == pytest.approx(
        (1000, 1.5e-3)
    )
    assert (sorani.batch_size, sorani.lora_rank, sorani.warmup_steps, sorani.token) == (128, 32, 375, "fa")


def test_flag_replaces_config_value_in_any_unit():
    options = load_options("uzbek", epochs=2, learning_rate=None)
    assert (options.epochs, options.max_steps, options.learning_rate) == (2, None, 2e-5)


@pytest.mark.parametrize(
    ("requested", "is_cpu", "expected_minutes"),
    [
        ({}, True, 60),
        ({}, False, None),
        ({"epochs": 15}, True, None),
        ({"minutes": math.inf}, True, math.inf),
    ],
)
def test_default_time_limit_applies_to_open_ended_cpu_runs(tmp_path, requested, is_cpu, expected_minutes):
    options = resolve_options(
        TrainingOptions(**requested), TrainingOptions(), audio_hours=100, has_dev=True, is_cpu=is_cpu
    )
    assert (options.minutes, options.batch_seconds) == (expected_minutes, 240)
    (tmp_path / "saved.toml").write_text(format_config(options))
    assert load_options(str(tmp_path / "saved.toml")).model_dump() == options.model_dump()
