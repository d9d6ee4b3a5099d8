"""The diarization pipeline."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from earmark.audio.loudness import normalize_loudness
from earmark.audio.samples import Span, Waveform, iter_clips
from earmark.diarization.chunks import LocalSegmentation, find_chunks, iter_window_predictions
from earmark.diarization.clustering import cluster_chunks
from earmark.diarization.models import DEFAULT_SPEAKER_MODEL, SegmentationModel, SpeakerEncoder
from earmark.diarization.turns import Turn, cut_turns
from earmark.errors import ModelError
from earmark.speakers import validate_speaker_count
from earmark.utils.progress import ProgressCallback, ProgressEvent, ProgressStage, ignore_progress

PASS_COUNT = 2  # over the audio: segmentation, then embedding


class Diarizer:
    """Finds who speaks when. `warnings` names what is missing if speakers cannot be identified."""

    def __init__(self, speaker_model: str | None = None, on_progress: ProgressCallback | None = None) -> None:
        """Load the models. The default encoder is optional, but a given `speaker_model` must load."""
        self.warnings: tuple[str, ...] = ()
        self._encoder = None
        try:
            self._encoder = SpeakerEncoder(speaker_model or DEFAULT_SPEAKER_MODEL, on_progress)
        except ModelError as error:
            if speaker_model:
                raise
            self.warnings = (
                "Segments are cut at speaker changes, but not labeled, because there is no speaker "
                f"embedding model. {error}",
            )
        self._segmentation_model = SegmentationModel(on_progress)

    def find_turns(
        self,
        spans: Sequence[Span],
        read_clips: Callable[[], Iterable[Waveform]],
        num_speakers: int | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> list[list[Turn]]:
        """Return the turns that partition each of `spans`, whose audio each call of `read_clips` yields.

        Speakers are numbered in order of first appearance. `num_speakers` fixes their count.
        """
        validate_speaker_count(num_speakers)
        if not spans:
            return []
        report_progress = on_progress or ignore_progress
        offsets = list(accumulate((span.sample_count for span in spans), initial=0))
        clip_spans = [Span(start, end) for start, end in pairwise(offsets)]

        def iter_normalized_clips(pass_index: int) -> Iterator[Waveform]:
            for index, clip in enumerate(read_clips(), pass_index * len(spans)):
                percent = 100 * index // (PASS_COUNT * len(spans))
                report_progress(ProgressEvent(ProgressStage.DIARIZING, percent, 100))
                yield normalize_loudness(clip)

        predictions = iter_window_predictions(self._segmentation_model, iter_normalized_clips(0), offsets[-1])
        segmentation = find_chunks(list(predictions), clip_spans)
        labels = self._label_chunks(segmentation, iter_normalized_clips(1), num_speakers)
        speaker_indices: dict[int, int] = {}
        turns_by_span = []
        for span, clip_span in zip(spans, clip_spans, strict=True):
            shift = span.start - clip_span.start
            turns = []
            for turn in cut_turns(clip_span, segmentation.chunks, labels, segmentation.overlaps):
                speaker_index = None
                if self._encoder and turn.speaker_index is not None:
                    speaker_index = speaker_indices.setdefault(turn.speaker_index, len(speaker_indices))
                shifted_span = Span(turn.span.start + shift, turn.span.end + shift)
                turns.append(replace(turn, span=shifted_span, speaker_index=speaker_index))
            turns_by_span.append(turns)
        return turns_by_span

    def _label_chunks(
        self, segmentation: LocalSegmentation, clips: Iterable[Waveform], num_speakers: int | None
    ) -> list[int]:
        """Return each chunk's cluster. Without an encoder, every speaker change starts a new cluster."""
        chunks = segmentation.chunks
        if not chunks:
            return []
        if self._encoder is None:
            changes = (segmentation.links.get(pair, 1.0) < 0.5 for pair in pairwise(range(len(chunks))))
            return list(accumulate(map(int, changes), initial=0))
        embeddings = np.stack([self._encoder.compute_embedding(clip) for clip in iter_clips(clips, chunks)])
        sample_counts = np.array([chunk.sample_count for chunk in chunks], np.float32)
        return cluster_chunks(embeddings, sample_counts, segmentation.links, num_speakers)
