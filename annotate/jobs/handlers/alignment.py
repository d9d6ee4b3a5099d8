"""The step of an import that turns a long recording's untimed transcript into timed entries."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from annotate.jobs.context import JobContext
from annotate.jobs.handlers.ingestion import report_messages
from annotate.jobs.progress import JobStage, ModelProgress, ModelStage
from annotate.jobs.transcription import MAX_LOCAL_BATCH_CLIPS, MAX_LOCAL_BATCH_SAMPLES
from annotate.training.model_registry import get_default_model
from annotate.workspace import Workspace
from earmark.alignment.aligner import AlignedSegment, align_script
from earmark.alignment.alphabet import WILDCARD_ID, Alphabet
from earmark.alignment.emissions import ClipEmissions, Emissions
from earmark.alignment.inference import compute_clip_emissions, create_alphabet, get_model_language
from earmark.alignment.script import ScriptWord, parse_script
from earmark.audio.samples import Span, format_timestamp, to_samples, to_seconds
from earmark.audio.segmentation import segment_speech
from earmark.audio.source import AudioSource
from earmark.checkpoints.catalog import ModelSpec
from earmark.errors import ModelError
from earmark.formats.alignment_issues import AlignmentIssue
from earmark.formats.manifest import ManifestEntry
from earmark.inference.batching import iter_batches
from earmark.inference.calibration import PrecisionCalibrator
from earmark.inference.model import MIN_CLIP_SAMPLES, AsrModel
from earmark.languages.registry import Language
from earmark.models.families import MODEL_FAMILIES
from earmark.utils.progress import ProgressCallback, ProgressEvent, ProgressStage

MAX_UNALIGNED_SAMPLES = to_samples(30)  # a clip up to this length can be trained on whole
MIN_KNOWN_LETTER_FRACTION = 0.5  # of the transcript; below it, the model is for another writing system

_ISSUE_DESCRIPTIONS = {
    AlignmentIssue.MISMATCH: "where the speech differs",
    AlignmentIssue.MISSING_TEXT: "of speech that it omits",
    AlignmentIssue.UNSPOKEN_TEXT: "with text that is not spoken",
    AlignmentIssue.UNVERIFIED: "that the model cannot check",
}


def list_alignment_models(workspace: Workspace, language: str, draft_models: Sequence[str]) -> list[str]:
    """List the models to try for `language`: `draft_models`, its default model, and then the catalog's.

    Models that are known not to be CTC models are omitted.
    """
    default_model = get_default_model(workspace, language)
    catalog_models = workspace.catalog.list_models_by_main_language(language)
    names = dict.fromkeys(filter(None, [*draft_models, default_model, *catalog_models]))
    usable_names = []
    for name in names:
        with suppress(ModelError):  # a default model that no longer exists
            if may_be_ctc(workspace.catalog.resolve_model(name)):
                usable_names.append(name)
    return usable_names


def may_be_ctc(spec: ModelSpec) -> bool:
    """Return whether the family of `spec` is a CTC family, or is unknown until the model is loaded."""
    return all(family.is_ctc for family in MODEL_FAMILIES if family.name == spec.family)


class TranscriptAligner:
    """Aligns the transcripts of one import job, with `model_name` or else the first model that works."""

    def __init__(
        self,
        workspace: Workspace,
        context: JobContext,
        *,
        model_name: str | None,
        draft_models: Sequence[str],
    ) -> None:
        self._workspace = workspace
        self._context = context
        self._model_name = model_name
        self._draft_models = draft_models
        self._unusable_models: set[tuple[str, str]] = set()  # with the language code

    def align_entries(
        self, source: AudioSource, entries: Sequence[ManifestEntry], on_progress: ProgressCallback
    ) -> Sequence[ManifestEntry]:
        """Return `entries`, or timed entries if they are the untimed transcript of a long `source`."""
        entry = entries[0]
        if len(entries) > 1 or not entry.script or source.sample_count <= MAX_UNALIGNED_SAMPLES:
            return entries
        spans = segment_speech(source.detect_voice_activity(on_progress))
        spans = [span for span in spans if span.sample_count >= MIN_CLIP_SAMPLES]
        if not spans:
            return self._keep_unaligned(entry, "no speech was found in the audio")
        self._context.services.scheduler.decoding_lock.release(self._context.job_id)
        self._context.set_stage(JobStage.TRANSCRIBING)
        language = self._workspace.languages.load_language(entry.language)
        model_names = [self._model_name] if self._model_name else []
        for model_name in model_names or list_alignment_models(
            self._workspace, language.code, self._draft_models
        ):
            if segments := self._try_model(model_name, language, entry, source, spans):
                self._report_warning(_format_summary(entry, model_name, segments))
                return [_convert_to_entry(entry, segment) for segment in segments]
        if not entry.language and not model_names:
            return self._keep_unaligned(entry, "its language was not given")
        return self._keep_unaligned(entry, f"no usable CTC model was found for {language.name}")

    def _try_model(
        self,
        model_name: str,
        language: Language,
        entry: ManifestEntry,
        source: AudioSource,
        spans: Sequence[Span],
    ) -> list[AlignedSegment]:
        """Align the script of `entry`, or report why `model_name` cannot and return no segments."""
        if (model_name, language.code) in self._unusable_models:
            return []
        alphabet = None
        try:
            self._context.services.model_cache.download_model(
                model_name, partial(self._report_model_event, model_name)
            )
            alphabet = self._call_model(model_name, 0, partial(create_alphabet, language=language))
            words = parse_script(entry.script or "", alphabet)
            _require_known_letters(words)
            emissions = self._compute_emissions(model_name, alphabet, source, spans)
        except ModelError as error:
            if alphabet is None:
                self._unusable_models.add((model_name, language.code))
            message = f"{entry.source_location} cannot be aligned by {model_name}: {error}"
            if self._model_name:
                report_messages(self._workspace, self._context, [message], [])
            else:
                self._report_warning(message)
            return []
        finally:
            self._context.services.scheduler.inference_lock.release(self._context.job_id)
            progress = self._context.progress
            progress.models = {name: value for name, value in progress.models.items() if name != model_name}
        return align_script(words, emissions, source.sample_count, self._context.send_heartbeat)

    def _compute_emissions(
        self, model_name: str, alphabet: Alphabet, source: AudioSource, spans: Sequence[Span]
    ) -> Emissions:
        calibrator = PrecisionCalibrator(
            {get_model_language(alphabet.language): map(source.samples.read_span, spans)}
        )
        while not (
            config := self._call_model(model_name, to_seconds(source.sample_count), calibrator.run_step)
        ):
            self._report_stage(model_name, ModelStage.CALIBRATING, 0, 0)
        clips: list[ClipEmissions] = []
        for batch in iter_batches(
            spans,
            lambda span: span.sample_count,
            max_clips=MAX_LOCAL_BATCH_CLIPS,
            max_samples=MAX_LOCAL_BATCH_SAMPLES,
        ):
            self._report_stage(model_name, ModelStage.TRANSCRIBING, len(clips), len(spans))
            waveforms = [source.samples.read_span(span) for span in batch]
            clips += self._call_model(
                model_name,
                to_seconds(spans[-1].end - batch[0].start),
                partial(
                    compute_clip_emissions, alphabet=alphabet, clips=waveforms, spans=batch, config=config
                ),
            )
        return Emissions(clips)

    def _call_model[ResultT](
        self, model_name: str, remaining_seconds: float, function: Callable[[AsrModel], ResultT]
    ) -> ResultT:
        """Call `function` with the model on the inference thread, in one time slice of the job."""
        services = self._context.services
        on_progress = partial(self._report_model_event, model_name)
        results: list[ResultT] = []
        services.scheduler.inference_lock.acquire(
            self._context.job_id, remaining_seconds, self._context.send_heartbeat
        )
        services.scheduler.run_inference(
            lambda: results.append(function(services.model_cache.get_model(model_name, on_progress)))
        )
        return results[0]

    def _report_model_event(self, model_name: str, event: ProgressEvent) -> None:
        if event.stage == ProgressStage.DOWNLOADING_MODEL:
            self._report_stage(model_name, ModelStage.DOWNLOADING, event.completed, event.total or 0)
        elif event.stage == ProgressStage.LOADING_MODEL:
            self._report_stage(model_name, ModelStage.LOADING, 0, 0)
            self._context.progress_writer.save_now()  # no heartbeat is sent during the load

    def _report_stage(self, model_name: str, stage: ModelStage, completed: int, total: int) -> None:
        self._context.progress_writer.set_model_progress(model_name, ModelProgress(stage, completed, total))
        self._context.send_heartbeat()

    def _report_warning(self, message: str) -> None:
        report_messages(self._workspace, self._context, [], [message])

    def _keep_unaligned(self, entry: ManifestEntry, cause: str) -> list[ManifestEntry]:
        self._report_warning(
            f"{entry.source_location} was not aligned, because {cause}. Its text is kept as one segment, "
            "which goes to review. To align it, import it again with its language and an alignment model."
        )
        return [replace(entry, alignment_issue=AlignmentIssue.NOT_ALIGNED)]


def _require_known_letters(words: Sequence[ScriptWord]) -> None:
    token_ids = [token_id for word in words for token_id in word.token_ids]
    if len(token_ids) - token_ids.count(WILDCARD_ID) <= MIN_KNOWN_LETTER_FRACTION * len(token_ids):
        raise ModelError("most of the text is outside the model's vocabulary.")


def _convert_to_entry(entry: ManifestEntry, segment: AlignedSegment) -> ManifestEntry:
    return replace(
        entry,
        source_location=f"{entry.source_location} at {format_timestamp(segment.span.start)}",
        text=segment.text or None,
        script=None,
        offset_seconds=to_seconds(segment.span.start),
        duration_seconds=to_seconds(segment.span.sample_count),
        speaker=segment.speaker or entry.speaker,
        words=segment.words,
        alignment_issue=segment.issue,
    )


def _format_summary(entry: ManifestEntry, model_name: str, segments: Sequence[AlignedSegment]) -> str:
    issues = [segment.issue for segment in segments]
    summary = (
        f"{entry.source_location} was aligned by {model_name}: "
        f"{issues.count(None):,} of {len(segments):,} segments match the speech."
    )
    counts = [
        f"{issues.count(issue):,} {text}" for issue, text in _ISSUE_DESCRIPTIONS.items() if issue in issues
    ]
    return f"{summary} To review: {', '.join(counts)}." if counts else summary
