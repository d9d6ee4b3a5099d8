"""The RPC endpoints that each HTML component of the page exposes to its JS module."""

from demo.api import library, review, training, transcription
from demo.api.rpc import RpcEndpoint

COMPONENT_ENDPOINTS: dict[str, tuple[RpcEndpoint, ...]] = {
    "transcribe": (
        transcription.describe_models,
        transcription.get_transcription,
        transcription.list_transcribe_jobs,
        transcription.download_transcript,
        transcription.cancel_job,
        transcription.rerun_transcription,
        review.read_clip,
        review.send_to_review,
    ),
    "review": (
        review.get_review_overview,
        review.lease_segments,
        review.open_segment,
        review.list_revisions,
        review.read_clip,
        review.submit_reviews,
        review.split_segment,
        review.merge_segments,
        review.resize_segment,
        review.preview_replacement,
        review.apply_replacement,
        review.undo_replacement,
        review.draft_waiting_segments,
        review.list_glossary_terms,
        review.update_glossary,
    ),
    "library": (
        library.list_recordings,
        library.search_segments,
        library.list_languages,
        library.update_recording,
        library.draft_recording,
        library.delete_recording,
        review.send_to_review,
    ),
    "preview": (library.preview_import,),
    "imports": (library.list_import_jobs, transcription.cancel_job),
    "training": (
        training.get_training_overview,
        training.start_run,
        training.cancel_run,
        training.resume_run,
        training.discard_run,
        training.list_runs,
        training.get_training_defaults,
        training.promote_model,
        training.get_promotion_progress,
        training.roll_back_promotion,
        training.locate_clip,
        review.read_clip,
    ),
}
