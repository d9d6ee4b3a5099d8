"""Converting the entries of one audio file to the spans that become segments."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from annotate.ingestion.results import ImportedSpan, IngestionResult, get_audio_name
from earmark.audio.samples import FRAME_SAMPLES, Span
from earmark.audio.segmentation import MAX_SEGMENT_SAMPLES, segment_speech
from earmark.audio.source import AudioSource
from earmark.audio.vad import VoiceActivity
from earmark.errors import FormatError
from earmark.formats.manifest import ManifestEntry
from earmark.utils.progress import ProgressCallback


def compute_imported_spans(
    source: AudioSource,
    entries: Sequence[ManifestEntry],
    result: IngestionResult,
    on_progress: ProgressCallback,
) -> list[ImportedSpan]:
    """Return the spans of `entries` in `source`, and record in `result` each entry that has none.

    VAD segments an entry, unless it has text or is a short span with an explicit offset.
    """

    @cache  # one pass over the file serves all entries
    def detect_voice_activity() -> VoiceActivity:
        return source.detect_voice_activity(on_progress)

    imported_spans = []
    for entry in entries:
        try:
            entry_span = entry.compute_span(source.sample_count)
        except FormatError as error:
            result.errors.append(str(error))
            result.skipped_entry_count += 1
            continue
        has_offset = entry.offset_seconds is not None
        if entry.text or (has_offset and entry_span.sample_count <= MAX_SEGMENT_SAMPLES):
            spans = [entry_span]
        else:
            spans = _segment_span(detect_voice_activity(), entry_span)
        if not spans:
            location = entry.source_location if has_offset else get_audio_name(entry)
            result.warnings.append(f"{location}: No speech was found.")
            result.skipped_entry_count += 1
        imported_spans += [ImportedSpan(span, entry) for span in spans]
    return imported_spans


def _segment_span(activity: VoiceActivity, span: Span) -> list[Span]:
    """Segment the part `span` of the recording that `activity` describes."""
    first_frame = math.ceil(span.start / FRAME_SAMPLES)  # so that no segment starts before `span`
    start = first_frame * FRAME_SAMPLES
    frames = slice(first_frame, math.ceil(span.end / FRAME_SAMPLES))
    span_activity = replace(
        activity,
        speech_probabilities=activity.speech_probabilities[frames],
        frame_rms=activity.frame_rms[frames],
        frame_levels=None if activity.frame_levels is None else activity.frame_levels[frames],
        sample_count=span.end - start,
    )
    return [Span(start + part.start, start + part.end) for part in segment_speech(span_activity)]
