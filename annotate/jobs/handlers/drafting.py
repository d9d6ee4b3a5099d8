"""The step that all handlers share: running models over stored segments to create drafts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from annotate.corpus.drafts import apply_preferred_draft, create_draft, find_draft
from annotate.corpus.segments import RECORDING_BATCH_SIZE
from annotate.corpus.status import PENDING_STATUSES, skip_drafting
from annotate.jobs.context import JobContext
from annotate.jobs.transcription import Clip, TranscriptionTask, run_transcription_tasks
from annotate.training.model_registry import get_default_model
from annotate.workspace import Workspace
from earmark.audio.samples import Span, Waveform
from earmark.errors import AudioError
from earmark.inference.model import AsrModel
from earmark.transcript import Hypothesis
from storage.audio_store import StoredAudioError
from storage.tables import Draft, Recording, Segment, SegmentStatus


@dataclass(frozen=True)
class SegmentClip(Clip):
    """The clip of a stored segment."""

    segment_id: int
    audio_file_name: str


class DraftingTask(TranscriptionTask[SegmentClip]):
    """Stores each batch's drafts as the batch ends, so that a resumed job repeats no inference."""

    def __init__(
        self, workspace: Workspace, context: JobContext, model_name: str, clips: Sequence[SegmentClip]
    ) -> None:
        self.workspace = workspace
        super().__init__(context, model_name, clips, workspace.glossary_store)

    def get_recording_key(self, clip: SegmentClip) -> str:
        """Return the name of the recording's audio file."""
        return clip.audio_file_name

    def iter_waveforms(self, clips: Sequence[SegmentClip]) -> Iterator[Waveform]:
        """Yield each clip's audio. It is empty if the recording was deleted, so that the job continues."""
        for clip in clips:
            try:
                waveform = self.workspace.audio_store.read_clip(clip.audio_file_name, clip.span)
            except AudioError as error:
                with self.workspace.database.read() as session:
                    if segment := session.get(Segment, clip.segment_id):
                        raise StoredAudioError(segment.recording) from error
                waveform = np.zeros(0, np.float32)
            yield waveform

    def store_hypotheses(
        self, clips: Sequence[SegmentClip], hypotheses: Sequence[Hypothesis], model: AsrModel
    ) -> None:
        """Store a draft for each clip, unless its segment was deleted or another job has drafted it."""
        with self.workspace.database.write() as session:
            for clip, hypothesis in zip(clips, hypotheses, strict=True):
                segment = self.find_segment(session, clip.segment_id)
                if segment is None or find_draft(segment, self.model_name, clip.language):
                    continue
                draft = create_draft(
                    hypothesis,
                    offset_samples=clip.span.start,
                    model=self.model_name,
                    language=clip.language,
                    model_languages=model.spec.languages,
                )
                segment.drafts.append(draft)
                self.update_segment_text(segment)

    def find_segment(self, session: Session, segment_id: int) -> Segment | None:
        """Return the segment if it should still receive a draft."""
        return session.get(Segment, segment_id)

    def update_segment_text(self, segment: Segment) -> None:
        """Update `segment` after it has received a draft."""
        apply_preferred_draft(segment)


def list_segment_clips(
    workspace: Workspace, recording_ids: Sequence[int], *conditions: ColumnElement[bool]
) -> list[SegmentClip]:
    """List the clips of the segments in `recording_ids` that match `conditions`, in time order."""
    query = (
        select(Segment.id, Recording.file_name, Segment.start, Segment.end, Segment.language)
        .join(Segment.recording)
        .where(*conditions)
        .order_by(Segment.recording_id, Segment.start)
    )
    clips = []
    with workspace.database.read() as session:
        for id_batch in batched(recording_ids, RECORDING_BATCH_SIZE):
            rows = session.execute(query.where(Recording.id.in_(id_batch)))
            for segment_id, file_name, start, end, language in rows:
                clips.append(SegmentClip(Span(start, end), language, segment_id, file_name))
    return clips


def build_undrafted_filter(model_name: str, language: str | None = None) -> ColumnElement[bool]:
    """Match segments with no draft by `model_name` in `language`, which defaults to each segment's own."""
    return ~Segment.drafts.any(
        (Draft.model == model_name) & (Draft.language == (language or Segment.language))
    )


def draft_pending_segments(
    workspace: Workspace, context: JobContext, recording_ids: Sequence[int], model_names: Sequence[str]
) -> None:
    """Draft unreviewed segments with each of `model_names`, or with their language's default model."""
    if model_names:
        is_pending = Segment.status.in_(PENDING_STATUSES)
        clips_by_model = {
            name: list_segment_clips(workspace, recording_ids, is_pending, build_undrafted_filter(name))
            for name in model_names
        }
    else:
        clips_by_model = _assign_default_models(workspace, recording_ids)
    tasks = [DraftingTask(workspace, context, name, clips) for name, clips in clips_by_model.items()]
    run_transcription_tasks(context, tasks)


def _assign_default_models(
    workspace: Workspace, recording_ids: Sequence[int]
) -> dict[str, list[SegmentClip]]:
    """Group the segments that have no text by default model. Those with none enter review without a draft."""
    clips = list_segment_clips(workspace, recording_ids, Segment.status == SegmentStatus.AWAITING_DRAFT)
    languages = {clip.language for clip in clips}
    default_models = {language: get_default_model(workspace, language) for language in languages}
    clips_by_model = defaultdict(list)
    unsupported_segment_ids = []
    for clip in clips:
        if model_name := default_models[clip.language]:
            clips_by_model[model_name].append(clip)
        else:
            unsupported_segment_ids.append(clip.segment_id)
    with workspace.database.write() as session:
        skip_drafting(session, unsupported_segment_ids)
    return clips_by_model
