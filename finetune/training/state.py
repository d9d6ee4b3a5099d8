"""How far a run has come. The field names are the keys of state.pt."""

import math
from dataclasses import dataclass, field
from typing import Any

from earmark.evaluation.report import StageResult
from finetune.scoring import DevScore
from finetune.training.averaging import Weights


@dataclass
class TrainerState:
    """One round of training: the supervised one, or a round of self-training."""

    start_seconds: float = 0  # on the run's clock
    step: int = 0
    losses: list[float] = field(default_factory=list)  # per step
    validations: list[tuple[int, DevScore]] = field(default_factory=list)  # step, and its score
    last_validation_step: int = 0
    last_validation_progress: float = 0
    last_gain_step: int = 0  # the last validation that improved dev noticeably
    average_weights: Weights = field(default_factory=dict)
    average_step: int = 0
    best_weights: Weights = field(default_factory=dict)
    best_step: int = 0
    best_score: float = math.inf
    recoveries: list[str] = field(default_factory=list)
    is_finished: bool = False
    is_still_improving: bool = False


@dataclass
class RunState:
    """The whole run. Its clock counts seconds over all the processes that have worked on it."""

    trainer: TrainerState = field(default_factory=TrainerState)
    round_index: int = 0  # 0 is the supervised round
    pseudo_labels: dict[int, str] = field(default_factory=dict)  # by index into the unlabeled utterances
    used_unlabeled_indices: list[int] = field(default_factory=list)  # in any round

    # The result so far.
    stages: list[StageResult] = field(default_factory=list)
    accepted_weights: Weights = field(default_factory=dict)
    accepted_score: float = math.inf
    accepted_step: int = 0
    language_model: tuple[int, list[float]] | None = None  # index of the candidate, and its fusion weights
    losses: list[float] = field(default_factory=list)  # of the finished rounds
    validations: list[tuple[int, DevScore]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    is_still_improving: bool = False
    is_finished: bool = False

    elapsed_seconds: float = 0
    minutes: float | None = None  # the time limit from which the deadline was computed
    deadline_seconds: float = math.inf


def serialize_state(state: RunState) -> dict[str, object]:
    """Convert `state` to the built-in types that `torch.load(weights_only=True)` accepts."""

    def serialize_fields(instance: RunState | TrainerState) -> dict[str, object]:
        return vars(instance) | {
            "validations": [(step, tuple(score)) for step, score in instance.validations]
        }

    stages = [result.model_dump_json() for result in state.stages]
    return serialize_fields(state) | {"trainer": serialize_fields(state.trainer), "stages": stages}


def deserialize_state(content: Any) -> RunState:
    """Invert `serialize_state`."""
    stages = [StageResult.model_validate_json(result) for result in content["stages"]]
    state = RunState(**content | {"trainer": TrainerState(**content["trainer"]), "stages": stages})
    for instance in (state, state.trainer):
        instance.validations = [(step, DevScore(*score)) for step, score in instance.validations]
    return state
