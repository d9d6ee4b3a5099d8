"""Reading format 1 of state.pt, which has a single supervised round."""

import hashlib
from collections.abc import Sequence
from typing import Any

from finetune.config import TrainingOptions
from finetune.dataset import Example
from finetune.scoring import DevScore
from finetune.training.state import RunState, TrainerState

# The options that identify a run in format 1, in their order, with their defaults.
_FORMAT_1_OPTIONS = {
    "epochs": None,
    "learning_rate": None,
    "batch_seconds": None,
    "warmup": 0.1,
    "patience": 2,
    "augment": True,
    "token": None,
    "minutes": None,
    "seed": 0,
}


def compute_format_1_hash(checkpoint_id: str, requested: TrainingOptions, examples: Sequence[Example]) -> str:
    """Compute the hash under which format 1 stored a run with these options and examples."""
    explicit = requested.get_explicit_values() | {"minutes": None}
    options = ", ".join(
        f"{name}={explicit.get(name, default)!r}" for name, default in _FORMAT_1_OPTIONS.items()
    )
    rows = [(example.utterance.sample_count, example.label) for example in examples]
    return hashlib.sha256(f"({checkpoint_id!r}, Options({options}), {rows!r})".encode()).hexdigest()


def migrate_state(content: Any) -> RunState:
    """Convert a format 1 state. It has one error rate per validation, which stands for WER and CER."""
    validations = [(step, DevScore(rate, rate, rate, rate)) for step, rate in content["scores"] if step]
    trainer = TrainerState(
        step=content["step"],
        losses=content["losses"],
        validations=validations,
        last_validation_step=validations[-1][0] if validations else 0,
        last_gain_step=content["best_step"],
        average_weights=content["mean"],
        average_step=content["step"],
        best_weights=content["best"],
        best_step=content["best_step"],
        recoveries=content["recoveries"],
        is_finished=content["ended"],
    )
    return RunState(trainer, elapsed_seconds=content["seconds"])
