"""The stages of a run: supervised training, the n-gram language model, and rounds of self-training.

Each stage's result is kept only if it improves dev.
"""

import math
import time
from dataclasses import replace

from earmark.decoding.language_model import FusionWeights, NgramLanguageModel
from earmark.errors import EarmarkError
from earmark.evaluation.report import StageResult, TrainingPhase, TrainingStage
from finetune.adapt.corpus import create_candidate_models
from finetune.adapt.tuning import MAX_TUNING_SECONDS, FusionTuner
from finetune.config import CPU_TIME_LIMIT_MINUTES, TrainingOptions
from finetune.dataset import Example, sample_evenly, sum_seconds
from finetune.preparation import PreparedRun, RunContext
from finetune.pseudo_labels import mix_examples, select_confident
from finetune.recipes.ctc import CtcRecipe
from finetune.scoring import DevScore, score_hypotheses, select_report_metric
from finetune.training.averaging import WeightAverage, load_weights
from finetune.training.batching import StepPlanner
from finetune.training.checkpointing import Checkpointer
from finetune.training.metrics import MetricsLogger
from finetune.training.schedule import MIN_RELATIVE_GAIN, Schedule
from finetune.training.state import RunState, TrainerState
from finetune.training.trainer import Trainer

MIN_TRAINING_FRACTION = 0.5  # of the time limit, however long loading and scoring take
# In multiples of the time of one greedy pass over the same audio.
TUNING_COST = 4
TEST_COST = 3  # two models, and their calibration
MAX_PSEUDO_LABELING_FRACTION = 0.25  # of the remaining time
MIN_PSEUDO_LABELED_RATIO = 0.5  # to the labeled audio; with time for less, self-training is skipped


class StageRunner:
    """Runs or resumes the stages, and leaves the recipe with the best weights and language model."""

    def __init__(self, context: RunContext, run: PreparedRun, start_time: float) -> None:
        """`start_time` is the `time.monotonic()` at which this process began its work."""
        self.context, self.run, self.reporter = context, run, context.reporter
        self.checkpointer = Checkpointer(context.work_directory, run.step, run.run_hashes)
        self.state = RunState()
        self._start_time = start_time
        self._seconds_per_audio_second = 0.0  # of greedy decoding
        run.transcriber.cache_audio(run.corpus.dev)
        self.reporter.report_phase(TrainingPhase.EVALUATING_DEV)
        self.base_score = self._score_dev() if run.corpus.dev else None
        metric = select_report_metric(run.corpus.splits.train, self.base_score)
        self.metrics = MetricsLogger(context.accelerator, self.reporter, run.options, metric, self.base_score)
        self._language_models: list[NgramLanguageModel] = []
        if isinstance(run.recipe, CtcRecipe) and run.options.language_model and run.corpus.dev:
            self._language_models = create_candidate_models(run.corpus, run.recipe.recognizer.language_model)

    def run_stages(self) -> RunState:
        """Train until the last stage has finished, and return the run's history."""
        state = self._restore_state()
        while not state.is_finished:
            self._train_round()
            has_improved = self._finish_round()
            state.is_finished = not (has_improved and self._start_self_training_round())
        self._save_state()
        load_weights(self.run.step.parameters, state.accepted_weights)
        if isinstance(self.run.recipe, CtcRecipe) and self._has_stage(TrainingStage.LANGUAGE_MODEL):
            self.run.recipe.recognizer.language_model = self._get_language_model()
        return state

    def _restore_state(self) -> RunState:
        state = self.state = self.checkpointer.restore_state()
        if state.trainer.step or state.round_index:
            self.reporter.log_message(f"Resuming after step {len(state.losses) + state.trainer.step}.")
        self.metrics.last_logged_step = len(state.losses) + state.trainer.step
        if self.base_score and not state.stages:
            self._record_stage(TrainingStage.BASE, self.base_score)
        setup_seconds = self.run.step.average_over_ranks(time.monotonic() - self._start_time)
        self._start_time = time.monotonic() - state.elapsed_seconds
        minutes = self.run.options.minutes
        if minutes != state.minutes:
            state.minutes = minutes
            state.deadline_seconds = state.elapsed_seconds + self._compute_training_seconds(setup_seconds)
        return state

    def _compute_training_seconds(self, setup_seconds: float) -> float:
        limit_seconds = 60 * (self.run.options.minutes or math.inf)
        corpus = self.run.corpus
        dev_seconds = sum_seconds(corpus.dev)
        test_seconds = dev_seconds * len(corpus.splits.test) / max(1, len(corpus.splits.dev))
        tuning_seconds = min(dev_seconds, MAX_TUNING_SECONDS) * len(self._language_models)
        scoring_seconds = self._seconds_per_audio_second * (
            TUNING_COST * tuning_seconds + TEST_COST * test_seconds
        )
        training_seconds = limit_seconds - setup_seconds - scoring_seconds
        if training_seconds < MIN_TRAINING_FRACTION * limit_seconds:
            self.reporter.log_message(
                "Loading and scoring need over half of the time limit, so the run will exceed it."
            )
        return max(training_seconds, MIN_TRAINING_FRACTION * limit_seconds)

    def _read_clock(self) -> float:
        self.state.elapsed_seconds = self.run.step.average_over_ranks(time.monotonic() - self._start_time)
        return self.state.elapsed_seconds

    def _save_state(self) -> None:
        self.checkpointer.save_state(self.state)

    def _score_dev(self, language_model: NgramLanguageModel | None = None) -> DevScore:
        dev, start_time = self.run.corpus.dev, time.monotonic()
        hypotheses = self.run.transcriber.transcribe(dev, language_model)
        if language_model is None:
            elapsed_seconds = self.run.step.average_over_ranks(time.monotonic() - start_time)
            self._seconds_per_audio_second = elapsed_seconds / sum_seconds(dev)
        return score_hypotheses([utterance.entry for utterance in dev], [item.text for item in hypotheses])

    def _get_round_data(self) -> tuple[list[Example], TrainingOptions]:
        run, state = self.run, self.state
        if state.round_index == 0:
            return run.examples, run.options
        examples = mix_examples(
            run.examples, run.corpus.unlabeled, state.pseudo_labels, run.recipe, run.options.labeled_fraction
        )
        overrides = {
            "epochs": run.options.self_training_epochs,
            "max_steps": None,
            "head_only_steps": 0,
            "seed": run.options.seed + state.round_index,
        }
        return examples, run.options.model_copy(update=overrides)

    def _train_round(self) -> None:
        run, state = self.run, self.state
        examples, options = self._get_round_data()
        planner = StepPlanner(examples, options, run.recipe.recognizer.max_input_samples)
        epoch_steps = len(planner.plan_epoch(0))
        epoch_seconds = sum(
            sum_seconds([example.utterance]) * example.utterance.repeat_count for example in examples
        )
        schedule = Schedule(
            options,
            planner.count_steps(),
            epoch_steps,
            dev_steps=epoch_steps * sum_seconds(run.corpus.dev) / epoch_seconds,
            has_new_head=run.recipe.has_new_head,
            time_limit_seconds=max(1e-3, state.deadline_seconds - state.trainer.start_seconds),
        )

        def handle_update(progress: float) -> None:
            self.metrics.log_progress(state, progress, schedule.total_steps)
            if self.checkpointer.is_save_due():
                self._save_state()

        trainer = Trainer(
            run.step,
            schedule,
            state.trainer,
            WeightAverage(run.step.parameters, run.estimate.average_device),
            self._score_dev if run.corpus.dev else None,
            self._read_clock,
            handle_update,
            self.reporter.log_message,
        )
        trainer.train(run.reader.iter_batches(planner.iter_steps(state.trainer.step)))

    def _finish_round(self) -> bool:
        """Accept the round's best weights or not, and return whether they improved dev noticeably."""
        state, trainer = self.state, self.state.trainer
        first_step = len(state.losses)
        state.losses += trainer.losses
        state.validations += [(first_step + step, score) for step, score in trainer.validations]
        state.warnings += trainer.recoveries
        state.trainer = TrainerState()
        self.run.step.optimizer.state.clear()
        if not trainer.best_step:
            if state.round_index:
                return False
            self.checkpointer.path.unlink(missing_ok=True)
            raise EarmarkError("Training diverged, so nothing was saved.", cli_hint="Lower --learning-rate.")

        previous_score = state.accepted_score
        is_accepted = (
            self._evaluate_self_training(trainer) if state.round_index else self._evaluate_supervised(trainer)
        )
        if is_accepted:
            state.accepted_weights, state.accepted_step = trainer.best_weights, first_step + trainer.best_step
        if state.round_index == 0:
            beats_base = self.base_score is not None and trainer.best_score < self.base_score.selection_score
            state.is_still_improving = beats_base and trainer.is_still_improving
            return beats_base
        has_improved = state.accepted_score < (1 - MIN_RELATIVE_GAIN) * previous_score
        state.is_still_improving = has_improved
        return has_improved

    def _evaluate_supervised(self, trainer: TrainerState) -> bool:
        """The supervised round is always kept: the comparison on test decides whether it is of use."""
        state = self.state
        if self.base_score is None:
            return True
        score = self._score_dev()
        self._record_stage(TrainingStage.SUPERVISED, score)
        state.accepted_score = score.selection_score
        if trainer.best_score >= self.base_score.selection_score:
            state.warnings.append(
                f"Training did not improve dev by step {trainer.step}, so the later stages were skipped. "
                "If a limit ended the run, raise it. Otherwise, check that the text belongs to the audio."
            )
        elif self._language_models:
            fused_score, choice = self._tune_language_models()
            is_accepted = fused_score.selection_score < score.selection_score
            self._record_stage(TrainingStage.LANGUAGE_MODEL, fused_score, is_accepted)
            if is_accepted:
                state.accepted_score, state.language_model = fused_score.selection_score, choice
        return True

    def _evaluate_self_training(self, trainer: TrainerState) -> bool:
        state = self.state
        score, choice = dict(trainer.validations)[trainer.best_step], None
        if self._language_models:
            fused_score, fused_choice = self._tune_language_models()
            if fused_score.selection_score < score.selection_score:
                score, choice = fused_score, fused_choice
        is_accepted = score.selection_score < state.accepted_score
        self._record_stage(TrainingStage.SELF_TRAINING, score, is_accepted, len(state.pseudo_labels))
        if is_accepted:
            state.accepted_score, state.language_model = score.selection_score, choice
        return is_accepted

    def _tune_language_models(self) -> tuple[DevScore, tuple[int, list[float]]]:
        """Return the best score of any candidate, with its index and its fusion weights."""
        run = self.run
        dev = sample_evenly(run.corpus.dev, MAX_TUNING_SECONDS)
        tuner = FusionTuner(
            [utterance.entry for utterance in dev],
            run.transcriber.compute_log_probs(dev),
            run.transcriber.get_ctc_recipe().vocabulary,
            self.context.pool,
        )
        results = []
        for index, candidate in enumerate(self._language_models):
            tuned = tuner.tune_weights(
                candidate, self.reporter.create_callback(TrainingPhase.TUNING_LANGUAGE_MODEL)
            )
            results.append((self._score_dev(tuned), (index, list(tuned.weights))))
        return min(results, key=lambda result: result[0].selection_score)

    def _get_language_model(self) -> NgramLanguageModel | None:
        if self.state.language_model is None:
            return None
        index, weights = self.state.language_model
        return replace(self._language_models[index], weights=FusionWeights(*weights))

    def _start_self_training_round(self) -> bool:
        """Pseudo-label as much audio as there is time for. Return False if there is to be no round."""
        run, state = self.run, self.state
        unlabeled = run.corpus.unlabeled
        if not unlabeled or state.round_index >= run.options.self_training_rounds:
            return False
        is_cpu = self.context.accelerator.device.type == "cpu"
        if is_cpu and run.options.minutes is None and state.round_index == 0:
            # `epochs` limits only the supervised round, and the unlabeled audio could take days.
            state.deadline_seconds = self._read_clock() + 60 * CPU_TIME_LIMIT_MINUTES
        remaining_seconds = max(0.0, state.deadline_seconds - self._read_clock())
        affordable_seconds = MAX_PSEUDO_LABELING_FRACTION * remaining_seconds / self._seconds_per_audio_second
        if affordable_seconds < min(
            sum_seconds(unlabeled), MIN_PSEUDO_LABELED_RATIO * sum_seconds(run.corpus.train)
        ):
            if state.round_index == 0:
                state.warnings.append("There was no time left for self-training.")
            state.is_still_improving = True
            return False
        selected = set(sample_evenly(unlabeled, affordable_seconds))
        indices = [index for index, utterance in enumerate(unlabeled) if utterance in selected]
        hypotheses = run.transcriber.transcribe(
            [unlabeled[index] for index in indices],
            self._get_language_model(),
            self.reporter.create_callback(TrainingPhase.PSEUDO_LABELING),
        )
        state.pseudo_labels = select_confident(
            dict(zip(indices, hypotheses, strict=True)), run.options.pseudo_label_fraction
        )
        if not state.pseudo_labels:
            return False
        state.used_unlabeled_indices = sorted({*state.used_unlabeled_indices, *state.pseudo_labels})
        state.round_index += 1
        state.trainer = TrainerState(start_seconds=self._read_clock(), best_weights=state.accepted_weights)
        return True

    def _has_stage(self, stage: TrainingStage) -> bool:
        return any(result.stage == stage for result in self.state.stages)

    def _record_stage(
        self, stage: TrainingStage, score: DevScore, is_accepted: bool = True, pseudo_label_count: int = 0
    ) -> None:
        result = StageResult(
            stage=stage,
            dev_wer=score.wer,
            dev_cer=score.cer,
            is_accepted=is_accepted,
            pseudo_label_count=pseudo_label_count,
        )
        self.state.stages.append(result)
        self.metrics.log_stages(self.state.stages)
