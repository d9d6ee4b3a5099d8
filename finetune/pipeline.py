"""One fine-tuning run, from datasets to a model directory with its report."""

import math
import time
from collections.abc import Sequence
from pathlib import Path

from earmark.checkpoints.catalog import Catalog
from earmark.checkpoints.metadata import CURVES_FILE_NAME, JOINS_SEGMENTS_SETTING, get_partial_directory
from earmark.inference.calibration_cache import CalibrationCache
from earmark.models.base import WindowRecognizer
from earmark.settings import Settings
from earmark.utils.console import print_result
from earmark.utils.files import create_directory_atomically, require_path_absent, write_atomically
from finetune.config import CONFIG_FILE_NAME, TrainingOptions, format_config
from finetune.dataset import merge_fingerprints
from finetune.preparation import RunContext, prepare_run
from finetune.reporting.evaluation import evaluate_against_base_model
from finetune.reporting.report import TrainingProvenance
from finetune.stages import StageRunner
from finetune.training.checkpointing import STATE_FILE_NAME, lock_work_directory
from finetune.training.optimization import create_accelerator
from finetune.training.progress import ProgressReporter
from finetune.training.state import RunState
from finetune.window_check import check_window_accuracy
from finetune.workers import WorkerPool


def run_finetuning(
    dataset_directories: Sequence[Path],
    base_model: str,
    output_directory: Path,
    options: TrainingOptions,
    *,
    check_only: bool = False,
) -> None:
    """Fine-tune `base_model` into the new `output_directory`, resuming an interrupted run if there is one."""
    start_time = time.monotonic()
    require_path_absent(output_directory)
    data_directory = Settings().data_directory
    # First, because it selects this process's GPU.
    accelerator = create_accelerator(options, output_directory.with_name(f"{output_directory.name}.logs"))
    is_main_process = accelerator.is_main_process
    with (
        lock_work_directory(
            get_partial_directory(output_directory), is_owner=is_main_process
        ) as work_directory,
        WorkerPool() as pool,
    ):
        reporter = ProgressReporter(work_directory, is_main_process=is_main_process)
        context = RunContext(work_directory, Catalog(data_directory), accelerator, pool, reporter)
        runner = None
        run = prepare_run(context, dataset_directories, base_model, options)
        if not check_only:
            runner = StageRunner(context, run, start_time)
            state = runner.run_stages()
        if runner and is_main_process:
            with create_directory_atomically(output_directory, work_directory) as directory:
                provenance = _save_model(runner, state, directory)
                del run, runner, state  # the comparison loads both models from their files
                accelerator.free_memory()
                report = evaluate_against_base_model(
                    directory, provenance, CalibrationCache(data_directory), reporter
                )
            (work_directory / STATE_FILE_NAME).unlink()
            print_result(" ".join([f"{output_directory}:", report.summary, *report.warnings]))
    accelerator.end_training()


def _save_model(runner: StageRunner, state: RunState, directory: Path) -> TrainingProvenance:
    run, corpus = runner.run, runner.run.corpus
    run.recipe.prepare_saving()
    run.recipe.recognizer.save(directory)
    write_atomically(directory / CURVES_FILE_NAME, runner.metrics.render_curves(state))
    write_atomically(directory / CONFIG_FILE_NAME, format_config(run.options))
    warnings = run.warnings + state.warnings
    if corpus.skipped_rows:
        warnings.append(f"{len(corpus.skipped_rows)} rows were skipped in training.")
    if state.is_still_improving:
        warnings.append(
            "Dev was still improving when the run reached its limit. Fine-tune this model to continue."
        )
    pseudo_labeled = [corpus.unlabeled[index] for index in state.used_unlabeled_indices]
    settings = run.options.model_dump(mode="json") | run.recipe.derived_settings
    if isinstance(run.recipe.recognizer, WindowRecognizer):
        settings[JOINS_SEGMENTS_SETTING] = check_window_accuracy(run.recipe.eval().recognizer, corpus.dev)
    if run.options.minutes == math.inf:
        settings["minutes"] = None
    return TrainingProvenance(
        base_spec=run.base_spec,
        base_path=run.base_path,
        splits=corpus.splits,
        metric=runner.metrics.metric,
        fingerprints=merge_fingerprints([*corpus.train, *corpus.dev, *pseudo_labeled]),
        settings=settings,
        warnings=warnings,
        history={
            "skipped_rows": corpus.skipped_rows,
            "best_step": state.accepted_step,
            "dev_curve": runner.metrics.get_dev_curve(state),
            "loss_curve": [round(loss, 4) if math.isfinite(loss) else None for loss in state.losses],
            "stages": state.stages,
            "is_still_improving": state.is_still_improving,
        },
    )
