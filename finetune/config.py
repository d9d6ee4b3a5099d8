"""Every hyperparameter of a run, from defaults, a TOML file and command-line flags."""

import json
import math
import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from earmark.errors import EarmarkError
from earmark.utils.files import read_text

BUNDLED_CONFIG_DIRECTORY = Path(__file__).with_name("configs")
CONFIG_FILE_NAME = "training.toml"
CPU_TIME_LIMIT_MINUTES = 60
EPOCHS_WITHOUT_DEV = 10

Fraction = Annotated[float, Field(ge=0, le=1)]
PositiveFraction = Annotated[float, Field(gt=0, le=1)]
Probability = Annotated[float, Field(ge=0, lt=1)]


class TrainingOptions(BaseModel):
    """The hyperparameters. Each recipe replaces some of these defaults, and docs/training.md lists them."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # Duration. Without `epochs` and `max_steps`, training continues until dev stops improving.
    epochs: PositiveInt | None = None
    max_steps: PositiveInt | None = None
    minutes: Annotated[float, Field(gt=0, allow_inf_nan=True)] | None = None
    patience: PositiveInt = 8  # validations
    validation_steps: PositiveInt | None = None
    validation_epochs: PositiveFloat | None = None

    # Optimization.
    learning_rate: PositiveFloat = 1e-4
    head_lr_multiplier: PositiveFloat = 1
    projection_lr_multiplier: PositiveFloat = 1
    warmup: Annotated[float, Field(ge=0, le=0.9)] = 0.1  # fraction of a run of known length
    warmup_steps: NonNegativeInt | None = None
    head_only_steps: NonNegativeInt | None = None
    decay: Literal["cosine", "linear", "none"] = "cosine"  # in a run of known length
    final_lr_ratio: Fraction = 0.02
    weight_decay: Annotated[float, Field(ge=0)] = 0.01
    adam_betas: tuple[Probability, Probability] = (0.9, 0.98)
    max_grad_norm: PositiveFloat = 1.0
    average_weights: bool = True
    precision: Literal["auto", "bf16", "fp16", "float32"] = "auto"
    cuda_graphs: bool = True
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    # Data.
    batch_seconds: Annotated[float, Field(ge=1)] = 24  # the default is for one hour of audio
    batch_size: PositiveInt | None = None  # clips; replaces `batch_seconds`
    max_clip_seconds: PositiveFloat | None = None
    dataset_repeats: tuple[PositiveInt, ...] | None = None  # per epoch, for each dataset directory
    data_workers: NonNegativeInt | None = None

    # Regularization. `augment = false` disables the waveform augmentation and the masks.
    augment: bool = True
    speed_probability: Fraction = 0
    max_speed_change: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    gain_probability: Fraction = 0
    max_gain_db: Annotated[float, Field(ge=0)] = 6
    noise_probability: Fraction = 0
    noise_snr_db: tuple[float, float] = (20, 40)
    time_mask_fraction: Probability = 0
    time_mask_seconds: PositiveFloat = 0.2
    feature_mask_fraction: Probability = 0
    feature_mask_width: PositiveFraction = 1 / 16  # of the channels or mel bins
    dropout: Probability | None = None  # transformers CTC; None keeps the checkpoint's
    layerdrop: Probability | None = None

    # CTC models.
    copy_similar_characters: bool = True
    adapter: str | None = None  # the MMS adapter to start from; None selects it from the data
    adapter_only: bool | None = None  # None: only if the checkpoint has adapters, as MMS does
    language_model: bool = True

    # Whisper.
    token: str | None = None
    join_probability: Fraction = 0.25  # that a batch's clips are joined into windows, as in inference
    lora_rank: NonNegativeInt = 32  # 0 trains all weights
    lora_alpha: PositiveInt = 64
    lora_dropout: Probability = 0
    lora_targets: tuple[str, ...] = ("q_proj", "k_proj", "v_proj", "out_proj", "fc1", "fc2")

    # Self-training.
    self_training_rounds: NonNegativeInt = 4
    self_training_epochs: PositiveInt = 8  # per round
    pseudo_label_fraction: PositiveFraction = 0.8  # the most confident ones
    labeled_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.3  # of the audio in the mix

    tracker: Literal["tensorboard", "trackio"] | None = None

    @property
    def has_fixed_length(self) -> bool:
        """Whether the number of steps is known in advance."""
        return bool(self.epochs or self.max_steps)

    def get_explicit_values(self) -> dict[str, object]:
        """Return the options that were set explicitly, by name."""
        return {name: getattr(self, name) for name in sorted(self.model_fields_set)}


def load_options(config: str | None, **flags: object) -> TrainingOptions:
    """Read the file or bundled recipe `config`, and override it with the `flags` that are not None."""
    values: dict[str, object] = {}
    if config:
        bundled = {path.stem: path for path in BUNDLED_CONFIG_DIRECTORY.glob("*.toml")}
        try:
            values = tomllib.loads(read_text(bundled.get(config, Path(config))))
        except tomllib.TOMLDecodeError as error:
            raise EarmarkError(f"{config} is not valid TOML: {error}.") from None
    overrides = {name: value for name, value in flags.items() if value is not None}
    # A flag also replaces the file's value of the same quantity in another unit.
    for flag, other_unit in (
        ("epochs", "max_steps"),
        ("warmup", "warmup_steps"),
        ("batch_seconds", "batch_size"),
    ):
        if flag in overrides:
            values.pop(other_unit, None)
    try:
        return TrainingOptions.model_validate(values | overrides)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        source = f"--{name.replace('_', '-')}" if name in overrides else f"{config}: {name}"
        cause = "there is no such option" if first["type"] == "extra_forbidden" else first["msg"]
        raise EarmarkError(f"{source} = {first['input']!r}: {cause}.") from None


def resolve_options(
    requested: TrainingOptions, defaults: TrainingOptions, *, audio_hours: float, has_dev: bool, is_cpu: bool
) -> TrainingOptions:
    """Complete `requested` from a recipe's `defaults`, for a training set of `audio_hours`."""
    derived: dict[str, object] = {
        "batch_seconds": float(round(defaults.batch_seconds * math.sqrt(min(max(audio_hours, 0.25), 400))))
    }
    if not requested.has_fixed_length:
        if is_cpu:
            derived["minutes"] = float(CPU_TIME_LIMIT_MINUTES)
        if not has_dev:
            derived["epochs"] = EPOCHS_WITHOUT_DEV
    return defaults.model_copy(update=derived | requested.get_explicit_values())


def format_config(options: TrainingOptions) -> str:
    """Format `options` as a TOML file that `--config` reads. An option that is None is commented out."""
    lines = []
    for name, value in options:
        if value is None:
            lines.append(f"# {name} is not set")
        else:
            lines.append(f"{name} = {'inf' if value == math.inf else json.dumps(value)}")
    return "\n".join(lines) + "\n"
