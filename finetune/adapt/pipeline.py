"""One language model adaptation, from a dataset and text to a model directory with its report."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from earmark.audio.loudness import normalize_loudness
from earmark.checkpoints.catalog import Catalog
from earmark.checkpoints.download import download_base_model
from earmark.checkpoints.metadata import get_partial_directory
from earmark.datasets.loading import iter_utterance_audio
from earmark.decoding.arpa import is_arpa_file, read_arpa
from earmark.decoding.language_model import NgramLanguageModel, NgramTables, train_language_model
from earmark.decoding.ngram import SPECIAL_TOKENS
from earmark.errors import EarmarkError
from earmark.evaluation.report import TrainingPhase
from earmark.formats.manifest import ManifestEntry
from earmark.inference.batching import iter_batches
from earmark.inference.calibration_cache import CalibrationCache
from earmark.inference.loading import load_recognizer
from earmark.languages.registry import Language
from earmark.models.ctc import CtcRecognizer
from earmark.settings import Settings
from earmark.utils.console import ConsoleProgress, print_result
from earmark.utils.files import create_directory_atomically, read_text, require_path_absent
from finetune.adapt.corpus import (
    find_corpus_language,
    remove_held_out_sentences,
    split_sentences,
    tokenize_corrections,
)
from finetune.adapt.tuning import MAX_TUNING_SECONDS, FusionTuner
from finetune.dataset import Corpus, load_corpus, merge_fingerprints, sample_evenly, select_by_length
from finetune.reporting.evaluation import evaluate_against_base_model
from finetune.reporting.report import TrainingProvenance
from finetune.scoring import DevScore, select_report_metric
from finetune.training.checkpointing import lock_work_directory
from finetune.training.progress import ProgressReporter
from finetune.workers import WorkerPool


def run_lm_adaptation(
    dataset_directory: Path, base_model: str, output_directory: Path, text_paths: Sequence[Path]
) -> None:
    """Copy `base_model` to `output_directory`, with an n-gram model of the corrections and `text_paths`."""
    require_path_absent(output_directory)
    arpa_path = next(filter(is_arpa_file, text_paths), None)
    if arpa_path and len(text_paths) > 1:
        raise EarmarkError(f"{arpa_path} is a complete n-gram model, so no other text can be given with it.")
    data_directory = Settings().data_directory
    catalog = Catalog(data_directory)
    spec = catalog.resolve_model(base_model)
    with lock_work_directory(get_partial_directory(output_directory)) as work_directory, WorkerPool() as pool:
        reporter = ProgressReporter(work_directory)
        on_progress = reporter.create_callback(TrainingPhase.CHECKING_CLIPS)
        corpus = load_corpus(
            [dataset_directory],
            catalog.infer_language([base_model]),
            pool,
            on_progress,
            language_directories=catalog.list_language_directories([base_model]),
        )
        reporter.report_phase(TrainingPhase.READING_TEXT)
        language_model, warnings = _build_language_model(corpus, arpa_path, text_paths)
        for warning in warnings:
            reporter.log_message(warning)

        reporter.report_phase(TrainingPhase.LOADING_MODEL)
        spec, path = download_base_model(spec, ConsoleProgress(base_model))
        recognizer = load_recognizer(spec, path)
        if not isinstance(recognizer, CtcRecognizer):
            raise EarmarkError(
                f"{base_model} is not a CTC model, so it cannot use an n-gram model. Fine-tune it."
            )
        recognizer.select_language(language_model.language.code)
        recognizer.language_model, base_score = _tune_on_dev(
            language_model, recognizer, corpus, pool, reporter
        )
        if base_score is None:
            warnings.append("There are no dev clips, so the fusion weights were not tuned.")
        provenance = TrainingProvenance(
            base_spec=spec,
            base_path=path,
            splits=corpus.splits,
            metric=select_report_metric(corpus.splits.train, base_score),
            fingerprints=merge_fingerprints(corpus.train + corpus.dev),
            settings={"order": language_model.order, **recognizer.language_model.weights.to_stored_dict()},
            warnings=warnings,
            has_base_weights=True,
        )
        with create_directory_atomically(output_directory, work_directory) as directory:
            recognizer.save(directory)
            del recognizer  # the comparison loads both models from their files
            report = evaluate_against_base_model(
                directory, provenance, CalibrationCache(data_directory), reporter
            )
    print_result(" ".join([f"{output_directory}:", report.summary, *report.warnings]))


def _build_language_model(
    corpus: Corpus, arpa_path: Path | None, text_paths: Sequence[Path]
) -> tuple[NgramLanguageModel, list[str]]:
    language = find_corpus_language(corpus)
    if language is None:
        raise EarmarkError(
            "A language model is for one named language.", cli_hint="Export again with --language."
        )
    if arpa_path:
        warning = f"If the text behind {arpa_path.name} held test sentences, the gain is overstated."
        return _read_arpa_model(arpa_path, language), [warning]

    extra = [
        sentence
        for path in dict.fromkeys(text_paths)
        for sentence in split_sentences(read_text(path), language)
    ]
    held_out_texts = (entry.text or "" for entry in corpus.splits.dev + corpus.splits.test)
    extra, removed_count = remove_held_out_sentences(extra, held_out_texts, language)
    corrections = tokenize_corrections(corpus, language)
    if not corrections and not extra:
        raise EarmarkError(
            "There is no text to train on. Review more audio, or add text.", cli_hint="Use --text."
        )
    unit = "words" if language.has_word_spaces else "characters"
    messages = [
        f"The language model was trained on {sum(map(len, corrections)):,} {unit} of corrections "
        f"and {sum(map(len, extra)):,} of other text."
    ]
    if text_paths:
        messages.append(f"Sentences of dev and test found in that text, and removed: {removed_count:,}.")
    return train_language_model(corrections + extra, language), messages


def _read_arpa_model(path: Path, language: Language) -> NgramLanguageModel:
    table = read_arpa(path, language.normalize_for_scoring if language.has_word_spaces else str.lower)
    word_count = sum(len(token) > 1 for token in table.tokens[len(SPECIAL_TOKENS) :])
    if not language.has_word_spaces and word_count > len(table.tokens) / 2:
        raise EarmarkError(
            f"{path} is a word model, and {language.name} needs a character model. Give its text instead."
        )
    return NgramLanguageModel(language, NgramTables.from_token_ngrams(table))


def _tune_on_dev(
    language_model: NgramLanguageModel,
    recognizer: CtcRecognizer,
    corpus: Corpus,
    pool: WorkerPool,
    reporter: ProgressReporter,
) -> tuple[NgramLanguageModel, DevScore | None]:
    """Return the tuned model, and the score of greedy decoding if there is a dev split."""
    dev = sample_evenly(
        select_by_length(corpus, corpus.dev, recognizer.max_input_samples), MAX_TUNING_SECONDS
    )
    if not dev:
        return language_model, None
    entries: list[ManifestEntry] = []
    log_probs: list[np.ndarray] = []
    for batch in iter_batches(
        iter_utterance_audio([utterance.entry for utterance in dev]), lambda item: len(item[1])
    ):
        reporter.report_phase(TrainingPhase.EVALUATING_DEV, len(entries), len(dev))
        entries += (dev[index].entry for index, _ in batch)
        log_probs += recognizer.compute_log_probs([normalize_loudness(clip) for _, clip in batch])
    tuner = FusionTuner(entries, log_probs, recognizer.vocabulary, pool)
    tuned = tuner.tune_weights(language_model, reporter.create_callback(TrainingPhase.TUNING_LANGUAGE_MODEL))
    greedy, fused = tuner.score_models([None, tuned])
    reporter.log_message(
        f"Dev WER and CER: {greedy.wer:.1%} and {greedy.cer:.1%} without the language model, "
        f"{fused.wer:.1%} and {fused.cer:.1%} with it."
    )
    return tuned, greedy
