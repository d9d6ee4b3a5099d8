"""RPC handlers of the recording page. It edits text through the handlers of the Review tab."""

import base64
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from annotate.corpus.recordings import list_languages
from annotate.jobs.runner import start_job
from annotate.recording_view import audio, comparison, insertion, transcript
from annotate.recording_view.comparison import ComparedDraft, ModelComparison
from annotate.recording_view.transcript import RecordingHeading, SegmentWords, TranscriptRow
from annotate.review.queue import OpenedSegment
from demo.api.rpc import ModelName, rpc_endpoint
from demo.auth.permissions import Role
from demo.auth.principal import Principal
from earmark.audio.samples import Span

MAX_SEGMENTS_PER_REQUEST = 100

SegmentIds = Annotated[list[int], Field(max_length=MAX_SEGMENTS_PER_REQUEST)]


@dataclass(frozen=True)
class TranscriptLanguage:
    """What the page needs to know to lay out a language."""

    name: str
    has_word_spaces: bool
    is_right_to_left: bool


@dataclass(frozen=True)
class RecordingView:
    """A recording's transcript. `languages` are by code: the recording's own, and the selectable ones."""

    heading: RecordingHeading
    rows: list[TranscriptRow]
    languages: dict[str, TranscriptLanguage]
    has_running_job: bool
    digest: str


@dataclass(frozen=True)
class ComparisonView:
    """A recording's models, and the models that the principal may run on it, those of its language first."""

    comparison: ModelComparison
    available_models: list[str]


@rpc_endpoint(role=Role.VISITOR)
def get_recording_view(
    principal: Principal, recording_id: int, known_digest: str | None = None
) -> RecordingView | None:
    """Return a recording's transcript, or None if its digest is still `known_digest`."""
    workspace = principal.workspace
    result = transcript.load_transcript(workspace, recording_id)
    digest = result.compute_digest()
    if digest == known_digest:
        return None
    languages = {}
    for code in dict.fromkeys([*list_languages(workspace), result.heading.language]):
        language = workspace.languages.load_language_or_default(code)
        languages[code] = TranscriptLanguage(
            language.name, language.has_word_spaces, language.is_right_to_left
        )
    return RecordingView(result.heading, result.rows, languages, result.has_running_job, digest)


@rpc_endpoint(role=Role.VISITOR)
def list_recent_recordings(principal: Principal) -> list[RecordingHeading]:
    """Return the newest recordings of the principal's workspace."""
    return transcript.list_recent_recordings(principal.workspace)


@rpc_endpoint(role=Role.VISITOR)
def list_segment_words(principal: Principal, segment_ids: SegmentIds) -> list[SegmentWords]:
    """Return the timed words of `segment_ids`."""
    return transcript.list_segment_words(principal.workspace, segment_ids)


@rpc_endpoint(role=Role.VISITOR)
def get_segment_start(principal: Principal, segment_id: int) -> int:
    """Return the first sample of a segment, which may be superseded."""
    return transcript.get_segment_start(principal.workspace, segment_id)


@rpc_endpoint(role=Role.VISITOR)
def move_lease(principal: Principal, segment_id: int, client_id: str) -> OpenedSegment:
    """Return one segment, and make it the only one that `client_id` leases."""
    return transcript.move_lease(principal.workspace, segment_id, client_id)


@rpc_endpoint(role=Role.VISITOR)
def read_mixed_audio(principal: Principal, recording_id: int, span: Span) -> str:
    """Return `span` of the mix of a recording's channels, in samples, as base64-encoded FLAC."""
    return base64.b64encode(audio.read_mixed_flac(principal.workspace, recording_id, span)).decode()


@rpc_endpoint(role=Role.VISITOR)
def get_overview_levels(principal: Principal, recording_id: int) -> list[int]:
    """Return the levels of the waveform overview, in percent."""
    return audio.compute_overview_levels(principal.workspace, recording_id)


@rpc_endpoint(role=Role.VISITOR, durable=True)
def add_segment(principal: Principal, recording_id: int, span: Span) -> int:
    """Add an empty segment for `span`, in samples, and return its ID."""
    return insertion.add_segment(principal.workspace, recording_id, span)


@rpc_endpoint(role=Role.VISITOR)
def get_model_comparison(principal: Principal, recording_id: int) -> ComparisonView:
    """Return the models that have transcribed a recording, and its newest job."""
    catalog = principal.workspace.catalog
    registered_models = [] if principal.is_visitor else catalog.list_registered_models()
    result = comparison.get_model_comparison(principal.workspace, recording_id)
    supporting_models = catalog.list_models_by_main_language(result.language)
    model_names = dict.fromkeys([*supporting_models, *catalog.list_catalog_models(), *registered_models])
    return ComparisonView(result, list(model_names))


@rpc_endpoint(role=Role.VISITOR)
def compare_drafts(principal: Principal, segment_ids: SegmentIds) -> list[ComparedDraft]:
    """Return every model's draft of `segment_ids`, aligned with their current text."""
    return comparison.compare_drafts(principal.workspace, segment_ids)


@rpc_endpoint(role=Role.VISITOR)
def run_model(principal: Principal, recording_id: int, model: ModelName) -> None:
    """Start a job that transcribes a recording with `model`."""
    # An unknown recording must not create a visitor's workspace, or consume their quota.
    comparison.get_model_comparison(principal.workspace, recording_id)
    workspace = principal.open_job_workspace()
    start_job(workspace, comparison.create_model_job(workspace, recording_id, model))
