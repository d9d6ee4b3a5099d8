"""Running several models on several files. A failure is yielded as its error, and the rest continue."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path

from earmark.checkpoints.catalog import Catalog
from earmark.datasets.loading import attach_languages
from earmark.datasets.references import open_reference_dataset
from earmark.diarization.diarizer import Diarizer
from earmark.errors import AudioError, EarmarkError, ModelError
from earmark.evaluation.evaluator import (
    Evaluation,
    EvaluationSummary,
    compute_paired_difference,
    evaluate_model,
    summarize_evaluation,
)
from earmark.evaluation.normalizers import Normalizer, count_lossy_references
from earmark.evaluation.predictions import validate_predictions_path, write_predictions
from earmark.file_batches import SegmentedFileReader
from earmark.formats.manifest import ManifestEntry
from earmark.inference.batch_queue import BatchQueue
from earmark.inference.cache import ModelCache
from earmark.inference.calibration import resolve_inference_config
from earmark.languages.definitions import LanguageRegistry
from earmark.models.base import InferenceConfig
from earmark.settings import Settings
from earmark.transcript import ComputeType, Transcript
from earmark.transcription import (
    SegmentedAudio,
    diarize_audio,
    transcribe_recordings,
)
from earmark.utils.console import ConsoleProgress, print_message
from storage.glossary_store import GlossaryStore

type _Recording = tuple[Path, SegmentedAudio]


@dataclass(frozen=True)
class FileTranscript:
    """One model's transcript of one file."""

    path: Path
    model_name: str
    transcript: Transcript


class BatchRunner:
    """The models of one command. Each model uses one compute type for the whole command."""

    def __init__(
        self,
        settings: Settings,
        model_names: Sequence[str],
        language: str | None,
        compute_type: ComputeType,
        device: str | None,
    ) -> None:
        self._model_names = list(dict.fromkeys(model_names))
        self._language = language
        self._audio_limits = settings.audio_limits
        self._catalog = Catalog(settings.data_directory)
        self._glossary_store = GlossaryStore(settings.data_directory)
        self._model_cache = ModelCache(settings, self._catalog, device=device, compute_type=compute_type)
        self._inference_configs: dict[str, InferenceConfig] = {}

    def transcribe_files(
        self, paths: Sequence[Path], diarizer: Diarizer | None = None, num_speakers: int | None = None
    ) -> Iterator[FileTranscript | EarmarkError]:
        """Yield each model's transcript of each of `paths`. A model that fails to load is tried only once."""
        usable_models = self._model_names.copy()
        with SegmentedFileReader(paths, self._audio_limits) as reader:
            for group in reader.iter_groups():
                recordings = []
                for path, audio in group:
                    try:
                        recordings.append((path, _prepare_audio(path, audio, diarizer, num_speakers)))
                    except AudioError as error:
                        yield AudioError(f"{path}: {error}")
                yield from self._transcribe_group(recordings, usable_models, reader)
                if not usable_models:
                    return

    def _transcribe_group(
        self, recordings: Sequence[_Recording], usable_models: list[str], reader: SegmentedFileReader
    ) -> Iterator[FileTranscript | ModelError]:
        """Yield the results by file, then by model. A model that fails to load leaves `usable_models`."""
        if not recordings:
            return
        results_by_model = []
        for model_name in usable_models.copy():
            results = self._run_model(recordings, model_name, reader)
            if isinstance(results[0], ModelError) and not self._model_cache.is_loaded(model_name):
                usable_models.remove(model_name)
            if len(recordings) == 1:  # a long file's result does not wait for the other models
                yield from results
            else:
                results_by_model.append(results)
        for file_results in zip_longest(*results_by_model):
            yield from (result for result in file_results if result is not None)

    def _run_model(
        self, recordings: Sequence[_Recording], model_name: str, reader: SegmentedFileReader
    ) -> list[FileTranscript | ModelError]:
        """Return a result for each of `recordings`, or only an error if the model does not load."""
        try:
            return list(self._transcribe_recordings(recordings, model_name, reader))
        except ModelError as error:
            if len(recordings) == 1 or not self._model_cache.is_loaded(model_name):
                return [error]
        # One file's failure must not cost the others their text.
        return [result for item in recordings for result in self._run_model([item], model_name, reader)]

    def _transcribe_recordings(
        self, recordings: Sequence[_Recording], model_name: str, reader: SegmentedFileReader
    ) -> Iterator[FileTranscript]:
        first_path, _ = recordings[0]
        model_progress = ConsoleProgress(model_name)
        model = self._model_cache.get_model(model_name, model_progress)
        if model_name not in self._inference_configs:
            # Many short files together can be long enough to calibrate on.
            clips = chain(*(audio.iter_clips() for _, audio in recordings), reader.iter_upcoming_clips())
            self._inference_configs[model_name] = resolve_inference_config(
                model, {self._language: clips}, on_progress=model_progress
            )
        glossary = self._glossary_store.load_glossary(self._language, model.spec.languages)
        with BatchQueue(model, self._language, glossary) as queue:
            transcripts = transcribe_recordings(
                [audio for _, audio in recordings],
                queue,
                self._inference_configs[model_name],
                ConsoleProgress(str(first_path)),
            )
        for (path, _), transcript in zip(recordings, transcripts, strict=True):
            if repetition_count := sum(segment.hypothesis.has_repetition for segment in transcript.segments):
                print_message(
                    f"{path}: {model_name} produced a repetition loop in {repetition_count} segment(s). "
                    "Is it the right model?"
                )
            yield FileTranscript(path, model_name, transcript)

    def evaluate_models(
        self,
        dataset: Path,
        *,
        text_column: str | None = None,
        tiers: Sequence[str] = (),
        normalizer: Normalizer = Normalizer.EARMARK,
        predictions_path: Path | None = None,
    ) -> Iterator[EvaluationSummary | ModelError]:
        """Yield a summary for each model, compared with the first, and write its predictions."""
        if predictions_path:
            validate_predictions_path(predictions_path)
        with open_reference_dataset(
            dataset, text_column=text_column, tiers=tiers, on_warning=print_message
        ) as entries:
            yield from self._compare_models(
                self._attach_languages(entries, dataset), normalizer, predictions_path
            )

    def _compare_models(
        self, entries: Sequence[ManifestEntry], normalizer: Normalizer, predictions_path: Path | None
    ) -> Iterator[EvaluationSummary | ModelError]:
        _print_normalization_warnings(entries, normalizer)
        evaluations: dict[str, Evaluation] = {}
        for model_name in self._model_names:
            try:
                evaluation = replace(self._evaluate_model(entries, model_name), normalizer=normalizer)
            except ModelError as error:
                yield error
                continue
            finally:
                self._model_cache.evict_model(model_name)  # before the next one loads
            evaluations[model_name] = evaluation
            if predictions_path:
                write_predictions(predictions_path, evaluations)
            summary = summarize_evaluation(evaluation, model_name)
            baseline_name = next(iter(evaluations))
            if baseline_name != model_name:
                comparison = compute_paired_difference(evaluations[baseline_name], evaluation, baseline_name)
                summary = summary.model_copy(update={"comparison": comparison})
            yield summary

    def _attach_languages(self, entries: Sequence[ManifestEntry], dataset: Path) -> list[ManifestEntry]:
        """Return `entries` with their language rules. The command's language applies where they name none."""
        default_language = self._language or self._catalog.infer_language(self._model_names)
        entries = [replace(entry, language=entry.language or default_language) for entry in entries]
        dataset_directory = dataset.parent if dataset.is_file() else dataset
        directories = [dataset_directory, *self._catalog.list_language_directories(self._model_names)]
        return attach_languages(entries, LanguageRegistry(directories))

    def _evaluate_model(self, entries: Sequence[ManifestEntry], model_name: str) -> Evaluation:
        on_progress = ConsoleProgress(model_name)
        model = self._model_cache.get_model(model_name, on_progress)
        glossaries = {
            language: self._glossary_store.load_glossary(language, model.spec.languages)
            for language in {entry.language for entry in entries}
        }
        return evaluate_model(
            entries, model, glossaries=glossaries, limits=self._audio_limits, on_progress=on_progress
        )


def _print_normalization_warnings(entries: Sequence[ManifestEntry], normalizer: Normalizer) -> None:
    if normalizer == Normalizer.CARD:
        if lossy_count := count_lossy_references([entry.text or "" for entry in entries]):
            print_message(
                f"{lossy_count} of {len(entries)} references have digits or letters outside a-z, "
                "which --normalizer card discards. Errors in them are not counted."
            )
    elif any(entry.language is None for entry in entries):
        print_message(
            "Some rows name no language, so they get the default text normalization. Give --language."
        )


def _prepare_audio(
    path: Path, audio: SegmentedAudio | AudioError, diarizer: Diarizer | None, num_speakers: int | None
) -> SegmentedAudio:
    """Return `audio`, with its speakers if there is a `diarizer`, and print its warnings."""
    if isinstance(audio, AudioError):
        raise audio
    if diarizer:
        audio = diarize_audio(audio, diarizer, num_speakers, ConsoleProgress(str(path)))
    for warning in audio.warnings:
        print_message(f"{path}: {warning}")
    if not audio.spans:
        print_message(f"{path}: No speech was found.")
    return audio
