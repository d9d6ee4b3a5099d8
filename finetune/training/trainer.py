"""The training loop of every model family."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from finetune.scoring import DevScore
from finetune.training.averaging import WeightAverage, copy_weights, load_weights
from finetune.training.batching import Batch
from finetune.training.optimization import TrainingStep
from finetune.training.schedule import MIN_RELATIVE_GAIN, MIN_STALE_FRACTION, Schedule
from finetune.training.state import TrainerState

GPU_SYNC_INTERVAL_STEPS = 16  # between two reads of the losses, each of which waits for the GPU
MAX_BAD_STEPS = 15  # in a row, with a loss that is not finite or with only blanks
MAX_WEIGHT_MAGNITUDE = torch.finfo(torch.float16).max  # larger weights, or NaN, have diverged
MAX_RECOVERIES = 3
RECOVERY_LR_DIVISOR = 3


@dataclass
class Trainer:
    """Trains one round, and leaves the recipe with the weights that scored best on dev."""

    step: TrainingStep
    schedule: Schedule
    state: TrainerState
    average: WeightAverage
    score_dev: Callable[[], DevScore] | None  # without it, the last weights are kept
    read_clock: Callable[[], float]  # seconds
    on_update: Callable[[float], None]  # given the progress, whenever `state` is complete
    on_warning: Callable[[str], None]
    _pending_losses: list[Tensor] = field(default_factory=list)
    _bad_step_count: int = 0
    _elapsed_seconds: float = 0

    def train(self, batches: Iterator[Batch]) -> None:
        """Train on `batches` until a limit is reached or dev stops improving."""
        state, schedule = self.state, self.schedule
        self._prepare_state()
        sync_interval = GPU_SYNC_INTERVAL_STEPS if self.step.accelerator.device.type == "cuda" else 1
        while not state.is_finished:
            self._run_step(next(batches))
            progress = schedule.compute_progress(state.step, self._elapsed_seconds)
            if (
                state.step % sync_interval == 0
                or progress >= 1
                or schedule.is_validation_due(state, progress)
            ):
                self._review_steps()
        load_weights(self.step.parameters, state.best_weights)

    def _prepare_state(self) -> None:
        state = self.state
        self._elapsed_seconds = self.read_clock() - state.start_seconds
        state.best_weights = state.best_weights or copy_weights(self.step.parameters)
        self.average.restore_average(state.average_weights, state.average_step)
        if state.best_step and state.best_score == math.inf and self.score_dev:  # migrated from format 1
            present_weights = copy_weights(self.step.parameters)
            load_weights(self.step.parameters, state.best_weights)
            state.best_score = self.score_dev().selection_score
            load_weights(self.step.parameters, present_weights)

    def _run_step(self, batch: Batch) -> None:
        state, schedule, options = self.state, self.schedule, self.schedule.options
        torch.manual_seed(hash((options.seed, state.step, self.step.accelerator.process_index)) % 2**32)
        self.step.recipe.set_head_only(state.step < schedule.head_only_steps)
        peak_rate = options.learning_rate / RECOVERY_LR_DIVISOR ** len(state.recoveries)
        head_rate, body_rate = (
            peak_rate * schedule.compute_lr_multiplier(state.step, self._elapsed_seconds, start_step)
            for start_step in (0, schedule.head_only_steps)
        )
        self._pending_losses.append(self.step.run_step(batch, head_rate, body_rate))
        state.step += 1
        if options.average_weights and state.step % self.average.interval_steps == 0:
            self.average.update_average(state.step)

    def _review_steps(self) -> None:
        """Read the pending losses from the device, then recover, validate or stop as needed."""
        state = self.state
        losses = torch.stack(self._pending_losses).tolist()
        self._pending_losses.clear()
        state.losses += losses
        self._elapsed_seconds = self.read_clock() - state.start_seconds
        progress = self.schedule.compute_progress(state.step, self._elapsed_seconds)
        has_collapsed = self.step.average_over_ranks(self.step.recipe.detect_blank_collapse()) > 0.5
        for loss in losses:
            self._bad_step_count = self._bad_step_count + 1 if has_collapsed or not math.isfinite(loss) else 0

        if progress >= 1:
            self._run_validation(progress)
            state.is_finished = True
            has_recent_gain = state.last_gain_step > (1 - MIN_STALE_FRACTION) * state.step
            state.is_still_improving = bool(self.score_dev) and has_recent_gain
        elif self._bad_step_count >= MAX_BAD_STEPS:
            self._recover_training("collapsed to blanks" if math.isfinite(losses[-1]) else "diverged")
        elif not self._bad_step_count and self.schedule.is_validation_due(state, progress):
            self._run_validation(progress)
            state.is_finished = self.schedule.should_stop_early(state, progress)
        state.average_weights, state.average_step = self.average.weights, self.average.step
        self.on_update(progress)

    def _recover_training(self, failure: str) -> None:
        state = self.state
        state.is_finished = len(state.recoveries) == MAX_RECOVERIES
        action = "stopped" if state.is_finished else f"went back to step {state.best_step} with a lower rate"
        state.recoveries.append(f"Training {failure} at step {state.step}, and {action}.")
        self.on_warning(state.recoveries[-1])
        load_weights(self.step.parameters, state.best_weights)
        self.step.optimizer.state.clear()
        self.average.restore_average({}, state.step)
        self._bad_step_count = 0

    def _run_validation(self, progress: float) -> None:
        state = self.state
        state.last_validation_step, state.last_validation_progress = state.step, progress
        if self.schedule.options.average_weights:
            self.average.update_average(state.step)
        with self.average.use_average():
            magnitudes = [tensor.detach().abs().max() for tensor in self.step.parameters.values()]
            if not (torch.stack(magnitudes).max() < MAX_WEIGHT_MAGNITUDE and math.isfinite(state.losses[-1])):
                return
            selection_score = 0.0
            if self.score_dev:
                score = self.score_dev()
                state.validations.append((state.step, score))
                selection_score = score.selection_score
            reference_score = dict(state.validations).get(state.last_gain_step)
            if (
                not reference_score
                or selection_score < (1 - MIN_RELATIVE_GAIN) * reference_score.selection_score
            ):
                state.last_gain_step = state.step
            if selection_score <= state.best_score:
                state.best_weights = copy_weights(self.step.parameters)
                state.best_step, state.best_score = state.step, selection_score
