"""The schemas of report.json and progress.json, which `finetune` writes and the application reads."""

from enum import StrEnum
from typing import Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from earmark.evaluation.comparison import ComparisonResult


class _StoredModel(BaseModel):
    """A model whose aliases are the keys on disk."""

    model_config = ConfigDict(frozen=True, validate_by_name=True)


class TrainingStage(StrEnum):
    """A stage of a fine-tuning run whose result is scored on dev."""

    BASE = "base"
    SUPERVISED = "supervised"
    LANGUAGE_MODEL = "language_model"
    SELF_TRAINING = "self_training"


class StageResult(_StoredModel):
    """The dev error rates, as fractions, after one stage."""

    stage: TrainingStage
    dev_wer: float
    dev_cer: float
    is_accepted: bool = True  # False if dev did not improve, so that the stage's result was discarded
    pseudo_label_count: int = 0


class SpeakerResult(_StoredModel):
    """One speaker's test error rate with the base model and with the fine-tuned model."""

    clip_count: int = Field(alias="clips")
    base_error_rate: float = Field(alias="before")
    finetuned_error_rate: float = Field(alias="after")


class ChangedUtterance(_StoredModel):
    """A test utterance whose error count differs between the two models."""

    id: str | None
    file_name: str = Field(alias="file")
    language: str | None
    reference: str
    base_hypothesis: str = Field(alias="before")
    finetuned_hypothesis: str = Field(alias="after")


class TrainingReport(_StoredModel):
    """The comparison of a new model with its base model on test, and the history of its training."""

    comparison: ComparisonResult  # stored at the top level of the file
    summary: str = Field(alias="sentence")
    warnings: list[str] = Field(alias="notes")
    leaked_clip_count: int = Field(alias="trained_on_test")
    languages: dict[str, ComparisonResult] = {}
    speakers: dict[str, SpeakerResult] = {}
    improved_clip_count: int = Field(0, alias="clips_fixed")
    regressed_clip_count: int = Field(0, alias="clips_broken")
    improvements: list[ChangedUtterance] = Field(alias="fixed")
    regressions: list[ChangedUtterance] = Field(alias="broke")
    compute_types: dict[str, str] = {}  # on test, for "base" and "finetuned"

    # The remaining fields are empty for a language model adaptation.
    skipped_rows: list[str] = Field([], alias="left_out")
    used_approximate_gradients: bool = Field(False, alias="cheap_backward")  # in older reports only
    best_step: int = 0
    dev_curve: list[tuple[int, float]] = []  # step, and the error rate in the comparison's metric
    loss_curve: list[float | None] = []  # per step; None where the loss was not finite
    stages: list[StageResult] = []
    is_still_improving: bool = False  # a limit ended training before dev stopped improving

    @model_validator(mode="before")
    @classmethod
    def _nest_comparison(cls, content: Any) -> Any:
        if isinstance(content, dict) and "comparison" not in content:
            return content | {"comparison": content}
        return content

    @model_serializer(mode="wrap")
    def _flatten_comparison(self, serialize: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        content = serialize(self)
        return content.pop("comparison") | content if info.by_alias else content


class TrainingPhase(StrEnum):
    """What a run is doing at present."""

    STARTING = "starting"
    LOADING_MODEL = "loading_model"
    CHECKING_CLIPS = "checking_clips"
    READING_TEXT = "reading_text"
    EVALUATING_DEV = "evaluating_dev"
    TRAINING = "training"
    TUNING_LANGUAGE_MODEL = "tuning_language_model"
    PSEUDO_LABELING = "pseudo_labeling"
    SELF_TRAINING = "self_training"
    EVALUATING_TEST = "evaluating_test"


class TrainingProgress(_StoredModel):
    """The state of an unfinished run."""

    phase: TrainingPhase = TrainingPhase.STARTING
    completed: int = 0  # optimizer steps while training, trials while tuning, otherwise clips
    total: int | None = None
    loss: float | None = None
    max_remaining_seconds: float | None = None  # None without a step limit or a time limit
    fraction_complete: float | None = Field(None, alias="done")
    curves_svg: str | None = Field(None, alias="curves")
    messages: list[str] = []
    stages: list[StageResult] = []
