"""Everything before the first step: the base model, the usable rows, their labels, and the cost."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from accelerate import Accelerator
from accelerate.utils import set_seed

from earmark.audio.samples import to_samples
from earmark.checkpoints.catalog import Catalog, ModelSpec, get_checkpoint_id
from earmark.checkpoints.download import download_base_model
from earmark.errors import EarmarkError
from earmark.evaluation.report import TrainingPhase
from earmark.inference.loading import load_recognizer
from earmark.models.base import BareEncoderError, CheckpointInfo
from earmark.models.mms.recognizer import MmsRecognizer
from earmark.utils.console import ConsoleProgress
from finetune.config import TrainingOptions, resolve_options
from finetune.dataset import (
    Corpus,
    Example,
    Utterance,
    extract_spans,
    load_corpus,
    sample_evenly,
    select_by_length,
    sum_seconds,
)
from finetune.inference import BatchTranscriber
from finetune.punctuation import restore_formatting
from finetune.recipes.bare_encoder import write_ctc_checkpoint
from finetune.recipes.base import InvalidExampleError, Recipe
from finetune.recipes.mms import create_baseline_spec, select_initial_adapter
from finetune.recipes.registry import get_recipe_class
from finetune.training.batching import BatchReader, StepPlanner
from finetune.training.checkpointing import FORMAT_VERSION
from finetune.training.estimation import ResourceEstimate, fit_step_to_device
from finetune.training.migration import compute_format_1_hash
from finetune.training.optimization import TrainingStep
from finetune.training.progress import ProgressReporter, format_duration
from finetune.workers import WorkerPool

MAX_DEV_SECONDS = 3600  # scored at each validation, and held in memory
MAX_LISTED_ROWS = 20  # skipped ones, on the console; the report lists them all
_OPTIONS_FREE_ON_RESUME = ("minutes", "tracker", "data_workers", "cuda_graphs")


@dataclass(frozen=True)
class RunContext:
    """The services of one run."""

    work_directory: Path
    catalog: Catalog
    accelerator: Accelerator
    pool: WorkerPool
    reporter: ProgressReporter


@dataclass(frozen=True)
class PreparedRun:
    """A model that is ready for its first step, with its data."""

    base_spec: ModelSpec
    base_path: Path  # for a bare encoder, its copy with an untrained head
    options: TrainingOptions
    corpus: Corpus
    examples: list[Example]
    recipe: Recipe
    step: TrainingStep
    reader: BatchReader
    transcriber: BatchTranscriber
    estimate: ResourceEstimate
    run_hashes: dict[int, str]  # by format version of state.pt
    warnings: list[str]


def prepare_run(
    context: RunContext, dataset_directories: Sequence[Path], base_model: str, requested: TrainingOptions
) -> PreparedRun:
    """Load `base_model` and the datasets, and report the rows that cannot be used."""
    reporter, accelerator = context.reporter, context.accelerator
    spec = context.catalog.resolve_model(base_model)
    corpus = load_corpus(
        dataset_directories,
        context.catalog.infer_language([base_model]),
        context.pool,
        reporter.create_callback(TrainingPhase.CHECKING_CLIPS),
        repeat_counts=requested.dataset_repeats,
        include_unlabeled=requested.self_training_rounds > 0,
        language_directories=context.catalog.list_language_directories([base_model]),
    )
    _skip_unintelligible_rows(corpus)
    reporter.report_phase(TrainingPhase.LOADING_MODEL)
    set_seed(requested.seed)  # loading draws the weights that only training uses
    spec, path, recipe, options, warnings = _create_recipe(context, spec, corpus, requested)

    max_samples = recipe.recognizer.max_input_samples
    corpus.dev = sample_evenly(select_by_length(corpus, corpus.dev, max_samples), MAX_DEV_SECONDS)
    max_samples = min(max_samples, to_samples(options.max_clip_seconds or max_samples))
    clip_directory = context.work_directory / "clips"
    corpus.unlabeled = extract_spans(select_by_length(corpus, corpus.unlabeled, max_samples), clip_directory)
    corpus.train = extract_spans(select_by_length(corpus, corpus.train, max_samples), clip_directory)
    examples = _encode_labels(recipe, corpus)
    _report_skipped_rows(reporter, corpus)
    if not examples:
        raise EarmarkError("This model can train on none of the rows, for the reasons above.")
    run_hashes = _compute_run_hashes(spec, requested, examples, corpus)

    transcriber = BatchTranscriber(recipe, options, accelerator, context.pool)
    if recipe.emits_formatting and (formatted := _restore_formatting(transcriber, examples)):
        examples = formatted
        warnings.append("The base model's punctuation and capitals were added to corrections that lack them.")
    recipe.allow_label_tokens([example.label for example in examples])

    step = TrainingStep(recipe, options, accelerator)
    is_gpu = accelerator.device.type == "cuda"
    reader = BatchReader(options, is_gpu, accelerator.process_index, accelerator.num_processes)
    planner = StepPlanner(examples, options, recipe.recognizer.max_input_samples)
    estimate = fit_step_to_device(step, reader, planner.plan_epoch(0))
    for message in (*warnings, _format_plan(options, corpus, estimate, accelerator)):
        reporter.log_message(message)
    return PreparedRun(
        spec,
        path,
        options,
        corpus,
        examples,
        recipe,
        step,
        reader,
        transcriber,
        estimate,
        run_hashes,
        warnings,
    )


def _create_recipe(
    context: RunContext, spec: ModelSpec, corpus: Corpus, requested: TrainingOptions
) -> tuple[ModelSpec, Path, Recipe, TrainingOptions, list[str]]:
    spec, path = download_base_model(spec, ConsoleProgress(spec.name))
    device = context.accelerator.device
    warnings, is_bare_encoder = [], False
    try:
        recognizer = load_recognizer(spec, path, str(device))
    except BareEncoderError:
        encoder_directory, is_bare_encoder = CheckpointInfo(path).directory, True
        path = context.work_directory / f"base-{context.accelerator.process_index}"
        write_ctc_checkpoint(encoder_directory, corpus.train, path)
        recognizer = load_recognizer(spec, path, str(device))
        warnings.append(
            "The base model is an encoder with no CTC head, so it is scored with an untrained one."
        )
    if isinstance(recognizer, MmsRecognizer):
        adapter_name = requested.adapter or spec.adapter
        if adapter_name is None:
            adapter_name, message = select_initial_adapter(recognizer.vocabularies, corpus.train)
            warnings.append(message)
        recognizer.load_adapter(adapter_name)
        spec = create_baseline_spec(spec, adapter_name, recognizer.vocabularies, corpus.splits.test)
        requested = requested.model_copy(update={"adapter": adapter_name})
    recipe_class = get_recipe_class(recognizer)
    options = resolve_options(
        requested,
        recipe_class.default_options,
        audio_hours=sum_seconds(corpus.train) / 3600,
        has_dev=bool(corpus.dev),
        is_cpu=device.type == "cpu",
    )
    recipe = recipe_class(recognizer, corpus, options)
    if is_bare_encoder:
        recipe.derived_settings["new_head"] = recipe.has_new_head = True
    return spec, path, recipe, options, warnings


def _skip_unintelligible_rows(corpus: Corpus) -> None:
    """Skip the rows whose text omits speech, which would teach a model to drop words."""
    transcribed = []
    for utterance in corpus.train:
        entry = utterance.entry
        if tag := entry.language_rules.find_unintelligible_tag(entry.text or ""):
            corpus.skip_row(entry, f"it has unintelligible speech, marked {tag}")
        else:
            transcribed.append(utterance)
    corpus.train = transcribed


def _encode_labels(recipe: Recipe, corpus: Corpus) -> list[Example]:
    examples = []
    for utterance in corpus.train:
        try:
            examples.append(Example(utterance, recipe.encode_label(utterance.entry, utterance.sample_count)))
        except InvalidExampleError as error:
            corpus.skip_row(utterance.entry, error)
    corpus.train = [example.utterance for example in examples]
    return examples


def _restore_formatting(transcriber: BatchTranscriber, examples: Sequence[Example]) -> list[Example] | None:
    def transcribe_texts(utterances: Sequence[Utterance]) -> list[str]:
        return [hypothesis.text for hypothesis in transcriber.transcribe(utterances)]

    restored = restore_formatting([example.utterance for example in examples], transcribe_texts)
    if restored is None:
        return None
    formatted = []
    for example, utterance in zip(examples, restored, strict=True):
        try:
            formatted.append(
                Example(utterance, transcriber.recipe.encode_label(utterance.entry, utterance.sample_count))
            )
        except InvalidExampleError:  # the added marks do not fit
            formatted.append(example)
    return formatted


def _compute_run_hashes(
    spec: ModelSpec, requested: TrainingOptions, examples: Sequence[Example], corpus: Corpus
) -> dict[int, str]:
    checkpoint_id = get_checkpoint_id(spec)
    explicit = {
        name: value
        for name, value in requested.get_explicit_values().items()
        if name not in _OPTIONS_FREE_ON_RESUME
    }
    rows = [(example.utterance.sample_count, example.label) for example in examples]
    unlabeled = [utterance.sample_count for utterance in corpus.unlabeled]
    return {
        1: compute_format_1_hash(checkpoint_id, requested, examples),
        FORMAT_VERSION: hashlib.sha256(repr((checkpoint_id, explicit, rows, unlabeled)).encode()).hexdigest(),
    }


def _report_skipped_rows(reporter: ProgressReporter, corpus: Corpus) -> None:
    for row in corpus.skipped_rows[:MAX_LISTED_ROWS]:
        reporter.log_message(f"Skipped {row}.")
    if len(corpus.skipped_rows) > MAX_LISTED_ROWS:
        remaining_count = len(corpus.skipped_rows) - MAX_LISTED_ROWS
        reporter.log_message(f"Skipped {remaining_count} more rows, which the report will list.")
    if not corpus.dev:
        reporter.log_message(
            "There are no dev clips, so the last weights are kept, and the later stages are skipped."
        )


def _format_plan(
    options: TrainingOptions, corpus: Corpus, estimate: ResourceEstimate, accelerator: Accelerator
) -> str:
    data = f"{len(corpus.train)} clips ({format_duration(sum_seconds(corpus.train))})"
    if corpus.unlabeled and corpus.dev:
        data += (
            f" and {len(corpus.unlabeled)} unlabeled clips ({format_duration(sum_seconds(corpus.unlabeled))})"
        )
    duration = "until dev stops improving"
    if options.has_fixed_length:
        duration = (
            f"for up to {options.max_steps} steps"
            if options.max_steps
            else f"for up to {options.epochs} epochs"
        )
    if options.minutes and options.minutes < math.inf:
        duration += f", within {format_duration(60 * options.minutes)}"
    return (
        f"Training on {data} on {accelerator.device}, {duration}: about "
        f"{math.ceil(estimate.epoch_seconds)} s per epoch and {estimate.peak_bytes / 1e9:.1f} GB."
    )
