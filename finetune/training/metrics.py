"""Logging losses and dev scores to the console, the progress file and an experiment tracker."""

import math
from collections.abc import Sequence

from accelerate import Accelerator

from earmark.evaluation.metrics import Metric
from earmark.evaluation.report import StageResult, TrainingPhase
from finetune.config import TrainingOptions
from finetune.reporting.markdown import STAGE_LABELS
from finetune.reporting.plots import render_curves
from finetune.scoring import DevScore
from finetune.training.progress import ProgressReporter
from finetune.training.state import RunState


class MetricsLogger:
    """Logs each step and each validation once. Steps are numbered through all rounds."""

    def __init__(
        self,
        accelerator: Accelerator,
        reporter: ProgressReporter,
        options: TrainingOptions,
        metric: Metric,
        base_score: DevScore | None,
    ) -> None:
        self._accelerator, self._reporter, self._base_score = accelerator, reporter, base_score
        self.metric = metric
        self.last_logged_step = 0
        if options.tracker:
            accelerator.init_trackers("earmark", {name: str(value) for name, value in options})
        if base_score:
            self._track_score(0, base_score)

    def get_dev_curve(self, state: RunState) -> list[tuple[int, float]]:
        """Return the step and the error rate of each validation, starting with the base model."""
        base = [(0, self._base_score)] if self._base_score else []
        scores = base + _list_validations(state)
        return [(step, score.cer if self.metric == Metric.CER else score.wer) for step, score in scores]

    def render_curves(self, state: RunState) -> str:
        """Render the loss and the dev error rate so far as SVG."""
        return render_curves(state.losses + state.trainer.losses, self.get_dev_curve(state), self.metric)

    def log_progress(self, state: RunState, progress: float, total_steps: int | None) -> None:
        """Log what is new in `state`. `progress` is the used fraction of the round's limit."""
        trainer, first_step = state.trainer, len(state.losses)
        step = first_step + trainer.step
        for index in range(self.last_logged_step - first_step, trainer.step):
            self._accelerator.log({"train/loss": trainer.losses[index]}, step=first_step + index + 1)
        self.last_logged_step = step
        if trainer.validations and trainer.validations[-1][0] == trainer.step:
            score = trainer.validations[-1][1]
            self._track_score(step, score)
            self._reporter.log_message(
                f"Step {step}: dev WER {score.wer:.1%} ({score.punctuated_wer:.1%} with punctuation), "
                f"CER {score.cer:.1%}.",
                is_shown_on_page=False,
            )
        if self._reporter.is_update_due():
            elapsed_seconds = state.elapsed_seconds - trainer.start_seconds
            self._reporter.report_phase(
                TrainingPhase.SELF_TRAINING if state.round_index else TrainingPhase.TRAINING,
                trainer.step,
                total_steps,
                loss=trainer.losses[-1] if math.isfinite(trainer.losses[-1]) else None,
                fraction_complete=min(1.0, progress) if progress else None,
                max_remaining_seconds=max(0.0, elapsed_seconds / progress - elapsed_seconds)
                if progress
                else None,
                curves_svg=self.render_curves(state),
                stages=list(state.stages),
            )

    def log_stages(self, stages: Sequence[StageResult]) -> None:
        """Log the last of `stages`."""
        result = stages[-1]
        outcome = "" if result.is_accepted else ", which is no better, so it is discarded"
        message = (
            f"{STAGE_LABELS[result.stage]}: dev WER {result.dev_wer:.1%}, CER {result.dev_cer:.1%}{outcome}."
        )
        self._reporter.log_message(message, is_shown_on_page=False)
        self._reporter.update_progress(stages=list(stages))

    def _track_score(self, step: int, score: DevScore) -> None:
        values = {"dev/wer": score.wer, "dev/wer_punctuated": score.punctuated_wer, "dev/cer": score.cer}
        self._accelerator.log(values, step=step)


def _list_validations(state: RunState) -> list[tuple[int, DevScore]]:
    first_step = len(state.losses)
    return state.validations + [(first_step + step, score) for step, score in state.trainer.validations]
