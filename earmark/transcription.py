"""The transcription pipeline: decode audio, detect speech, and recognize each segment."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from earmark.audio.calls import split_call
from earmark.audio.samples import Span, Waveform, to_samples
from earmark.audio.segmentation import VadOptions, segment_speech
from earmark.audio.source import AudioSource, CheckpointCallback, open_audio
from earmark.audio.spool import SampleSpool
from earmark.audio.vad import VoiceActivity
from earmark.decoding.hotwords import Glossary
from earmark.diarization.diarizer import Diarizer
from earmark.diarization.turns import Turn
from earmark.errors import EarmarkError
from earmark.inference.batch_queue import BatchQueue, SpooledClip
from earmark.inference.calibration import resolve_inference_config
from earmark.inference.model import AsrModel
from earmark.languages.definitions import LanguageRegistry
from earmark.languages.registry import normalize_language_code
from earmark.models.base import InferenceConfig
from earmark.settings import AudioLimits, Settings
from earmark.speakers import validate_speaker_count
from earmark.transcript import ComputeType, Hypothesis, Segment, Transcript, format_speaker_label
from earmark.utils.progress import ProgressCallback

EXAMPLE_AUDIO_PATH = Path(__file__).with_name("example.flac")  # synthesized English speech
CHECKPOINT_MARGIN_SAMPLES = to_samples(20)  # later audio can still move the segments this near the end


@dataclass(frozen=True)
class SegmentedAudio:
    """An audio file and the spans in which voice activity detection found speech."""

    source: AudioSource
    spans: list[Span]  # in order of their start
    # For a call with a speaker on each channel: the audio of each channel, and the channel of each span.
    channel_sources: Sequence[AudioSource] = ()
    channel_indices: Sequence[int] = ()
    turns: Sequence[Turn] = ()  # one for each span, after diarization
    diarization_warnings: tuple[str, ...] = ()

    @property
    def warnings(self) -> tuple[str, ...]:
        """The warnings of decoding and of diarization."""
        return self.source.warnings + self.diarization_warnings

    def create_segment(self, span_index: int, hypothesis: Hypothesis) -> Segment:
        """Combine `hypothesis` with the span at `span_index`, its speaker and its overlap mark."""
        has_overlap = bool(self.turns) and self.turns[span_index].has_overlap
        return Segment(self.spans[span_index], hypothesis, self.get_speaker(span_index), has_overlap)

    def get_speaker(self, span_index: int) -> str | None:
        """Return the speaker label of the span at `span_index`, or None if it is unknown."""
        if self.turns and (speaker_index := self.turns[span_index].speaker_index) is not None:
            return format_speaker_label(speaker_index)
        return format_speaker_label(self.channel_indices[span_index]) if self.channel_sources else None

    def list_clips(self) -> list[SpooledClip]:
        """Return the location of each span's audio."""
        sources = self.channel_sources or [self.source]
        source_indices = self.channel_indices or [0] * len(self.spans)
        return [
            SpooledClip(sources[index].samples, span)
            for index, span in zip(source_indices, self.spans, strict=True)
        ]

    def iter_clips(self, span_indices: Sequence[int] | None = None) -> Iterator[Waveform]:
        """Yield the waveform of each span, or of those at `span_indices`."""
        clips = self.list_clips()
        for index in range(len(clips)) if span_indices is None else span_indices:
            yield clips[index].read_waveform()


def transcribe(
    file: str | Path,
    model: AsrModel,
    language: str | None = None,
    exact: bool = False,
    *,
    glossary: Glossary | Iterable[str] | None = None,
    diarize: bool = False,
    num_speakers: int | None = None,
    speaker_model: str | Path | None = None,
    vad_options: VadOptions | None = None,
    limits: AudioLimits | None = None,
    on_progress: ProgressCallback | None = None,
) -> Transcript:
    """Transcribe the audio or video `file` with one compute type, which the result records.

    `exact` selects float32, whatever compute type `model` was loaded with. `glossary` lists hotwords.
    `diarize` cuts segments at speaker changes and labels them; `num_speakers` and `speaker_model` imply it.
    `limits` defaults to those of EARMARK_MAX_GB and EARMARK_MAX_HOURS.
    """
    language = normalize_language_code(language)
    if glossary is not None and not isinstance(glossary, Glossary):
        glossary = create_glossary(glossary, language, model)
    compute_type = ComputeType.FLOAT32 if exact else None
    diarizer = create_diarizer(diarize, num_speakers, speaker_model, on_progress)
    with BatchQueue(model, language, glossary) as queue:
        on_checkpoint = None
        # Inference can start during decoding if it leaves the CPU free, and needs no result of a whole pass.
        if model.is_on_gpu and not diarizer and (exact or not _needs_calibration(model, language)):
            config = resolve_inference_config(model, {language: ()}, compute_type=compute_type)
            on_checkpoint = partial(_prefetch_hypotheses, queue, config, vad_options)
        limits = limits or Settings().audio_limits
        audio = segment_audio(Path(file), limits, vad_options, on_progress, on_checkpoint)
        if diarizer:
            audio = diarize_audio(audio, diarizer, num_speakers, on_progress)
        config = resolve_inference_config(
            model, {language: audio.iter_clips()}, compute_type=compute_type, on_progress=on_progress
        )
        return transcribe_recordings([audio], queue, config, on_progress)[0]


def _needs_calibration(model: AsrModel, language: str | None) -> bool:
    if model.compute_type is not ComputeType.AUTO or not model.candidate_configs:
        return False
    return not model.calibration_cache.read_state(model.calibration_key, language).is_complete


def _prefetch_hypotheses(
    queue: BatchQueue,
    config: InferenceConfig,
    vad_options: VadOptions | None,
    samples: SampleSpool,
    activity: VoiceActivity,
) -> None:
    """Queue the segments that the first part of a recording has. Most will be segments of the whole too."""
    max_end = activity.sample_count - CHECKPOINT_MARGIN_SAMPLES
    spans = [span for span in segment_speech(activity, vad_options) if span.end <= max_end]
    queue.prefetch_clips([SpooledClip(samples, span) for span in spans], config)


def segment_audio(
    path: Path,
    limits: AudioLimits,
    vad_options: VadOptions | None = None,
    on_progress: ProgressCallback | None = None,
    on_checkpoint: CheckpointCallback | None = None,
) -> SegmentedAudio:
    """Decode the file at `path` and find its speech segments, by channel if it is a two-channel call."""
    source = open_audio(path, limits, on_progress, run_vad=True, on_checkpoint=on_checkpoint)
    if channels := split_call(source, vad_options, on_progress):
        turns = sorted((span, index) for index, channel in enumerate(channels) for span in channel.spans)
        return SegmentedAudio(
            source,
            spans=[span for span, _ in turns],
            channel_sources=[channel.source for channel in channels],
            channel_indices=[index for _, index in turns],
        )
    return SegmentedAudio(source, segment_speech(source.detect_voice_activity(), vad_options))


def create_diarizer(
    diarize: bool,
    num_speakers: int | None,
    speaker_model: str | Path | None,
    on_progress: ProgressCallback | None = None,
) -> Diarizer | None:
    """Load the diarization models if any of the first three arguments requests diarization."""
    validate_speaker_count(num_speakers)
    if not (diarize or num_speakers or speaker_model):
        return None
    return Diarizer(str(speaker_model) if speaker_model else Settings().speaker_model, on_progress)


def diarize_audio(
    audio: SegmentedAudio,
    diarizer: Diarizer,
    num_speakers: int | None = None,
    on_progress: ProgressCallback | None = None,
) -> SegmentedAudio:
    """Cut the spans of `audio` at speaker changes. A call with a speaker on each channel is not changed."""
    if audio.channel_sources:
        if num_speakers in (None, len(audio.channel_sources)):
            return audio
        warning = f"Each channel is taken as one speaker, so the speaker count {num_speakers} was not used."
        return replace(audio, diarization_warnings=(warning,))
    turns_by_span = diarizer.find_turns(audio.spans, audio.iter_clips, num_speakers, on_progress)
    turns = [turn for turns in turns_by_span for turn in turns]
    spans = [turn.span for turn in turns]
    return replace(audio, spans=spans, turns=turns, diarization_warnings=diarizer.warnings)


def transcribe_recordings(
    recordings: Sequence[SegmentedAudio],
    queue: BatchQueue,
    config: InferenceConfig,
    on_progress: ProgressCallback | None = None,
) -> list[Transcript]:
    """Transcribe every span of `recordings` with `config`. They share batches, but never a window."""
    hypotheses = queue.transcribe_clips([audio.list_clips() for audio in recordings], config, on_progress)
    return [
        Transcript(
            [audio.create_segment(index, hypothesis) for index, hypothesis in enumerate(audio_hypotheses)],
            audio.warnings,
            config.compute_type,
        )
        for audio, audio_hypotheses in zip(recordings, hypotheses, strict=True)
    ]


def create_glossary(terms: Iterable[str], language: str | None, model: AsrModel) -> Glossary:
    """Return a glossary of `terms` in `language`, which defaults to the only language of `model`."""
    if isinstance(terms, str):
        raise EarmarkError(f"glossary must be a list of terms, such as [{terms!r}], not a string.")
    if language is None and len(model.spec.languages) == 1:
        language = model.spec.languages[0]
    return Glossary(list(terms), LanguageRegistry([Settings().home]).load_language_or_default(language))
