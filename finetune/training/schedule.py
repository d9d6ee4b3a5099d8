"""When to validate, when to stop, and the learning rate of each step."""

import math
from dataclasses import dataclass

from finetune.config import TrainingOptions
from finetune.training.state import TrainerState

OPEN_ENDED_WARMUP_STEPS = 100
MIN_VALIDATION_COUNT = 6  # in a run of known length or with a time limit
MAX_VALIDATION_INTERVAL_STEPS = 500
MIN_TRAIN_TO_DEV_RATIO = 4  # audio trained on between validations, so that they take a tenth of the time
MIN_RELATIVE_GAIN = 0.01  # a smaller improvement of dev does not postpone early stopping
MIN_STALE_FRACTION = 0.3  # of all steps must have passed without a gain, because gains get rarer
BLANK_CER = 0.9  # a CTC model with a new head emits only blanks for its first hundreds of steps
BLANK_PATIENCE_FACTOR = 4


@dataclass(frozen=True)
class Schedule:
    """The schedule of one round. An open-ended round has a constant learning rate after the warm-up."""

    options: TrainingOptions
    total_steps: int | None
    epoch_steps: int
    dev_steps: float  # the duration of dev, in batches
    has_new_head: bool
    time_limit_seconds: float = math.inf

    @property
    def head_only_steps(self) -> int:
        """The initial steps in which only a new head trains."""
        if self.options.head_only_steps is not None:
            return self.options.head_only_steps
        return min(OPEN_ENDED_WARMUP_STEPS, (self.total_steps or 10**9) // 10) if self.has_new_head else 0

    @property
    def validation_interval_steps(self) -> int:
        """About one epoch, unless dev is large beside it or the options say otherwise."""
        if self.options.validation_steps:
            return self.options.validation_steps
        if self.options.validation_epochs:
            return math.ceil(self.options.validation_epochs * self.epoch_steps)
        min_steps = math.ceil(MIN_TRAIN_TO_DEV_RATIO * self.dev_steps)
        return max(min(self.epoch_steps, MAX_VALIDATION_INTERVAL_STEPS), min_steps)

    def compute_progress(self, step: float, elapsed_seconds: float) -> float:
        """Compute the fraction of the step limit or of the time limit that is used, whichever is larger."""
        return max(step / (self.total_steps or math.inf), elapsed_seconds / self.time_limit_seconds)

    def compute_lr_multiplier(self, step: int, elapsed_seconds: float, start_step: int = 0) -> float:
        """Compute the factor on the peak learning rate, for parameters that train from `start_step` on."""
        if step < start_step:
            return 0.0
        options, midpoint = self.options, step + 0.5
        if not self.total_steps:
            warmup_steps = OPEN_ENDED_WARMUP_STEPS if options.warmup_steps is None else options.warmup_steps
            return min(1.0, (midpoint - start_step) / warmup_steps) if warmup_steps else 1.0
        # A time limit compresses the whole schedule.
        progress = self.compute_progress(midpoint, elapsed_seconds)
        start = start_step / self.total_steps
        warmup = options.warmup if options.warmup_steps is None else options.warmup_steps / self.total_steps
        if progress < start + warmup:
            return (progress - start) / warmup
        decayed = min(1.0, (progress - start - warmup) / max(1e-9, 1 - start - warmup))
        remaining = {"cosine": (1 + math.cos(math.pi * decayed)) / 2, "linear": 1 - decayed, "none": 1.0}
        return options.final_lr_ratio + (1 - options.final_lr_ratio) * remaining[options.decay]

    def is_validation_due(self, state: TrainerState, progress: float) -> bool:
        """Return whether the interval has passed, in steps or as a fraction of a limit."""
        if state.step - state.last_validation_step >= self.validation_interval_steps:
            return True
        has_explicit_interval = bool(self.options.validation_steps or self.options.validation_epochs)
        return (
            not has_explicit_interval
            and progress - state.last_validation_progress >= 1 / MIN_VALIDATION_COUNT
        )

    def should_stop_early(self, state: TrainerState, progress: float) -> bool:
        """Return whether dev has stopped improving."""
        # While a decaying rate is still high, dev often gets worse before it gets better.
        if not state.validations or (self.total_steps and progress <= 0.5):
            return False
        patience = self.options.patience
        if self.has_new_head and all(score.cer > BLANK_CER for _, score in state.validations):
            patience *= BLANK_PATIENCE_FACTOR
        stale_count = sum(step > state.last_gain_step for step, _ in state.validations)
        return stale_count >= patience and state.last_gain_step <= (1 - MIN_STALE_FRACTION) * state.step
