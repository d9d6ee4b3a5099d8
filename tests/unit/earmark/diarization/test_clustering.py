import numpy as np
import pytest

from earmark.audio.samples import SAMPLE_RATE, Span
from earmark.diarization.clustering import cluster_chunks
from earmark.diarization.models import normalize_vectors
from earmark.diarization.turns import Turn, cut_turns


def create_chunks(speaker_count, chunk_count=30, offset=0.0):
    """Return embeddings and sample counts. `offset` raises all similarities, as some encoders do."""
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(speaker_count, 64))
    embeddings = centers[np.arange(chunk_count) % speaker_count] + rng.normal(0, 0.5, (chunk_count, 64))
    sample_counts = rng.integers(SAMPLE_RATE // 2, 3 * SAMPLE_RATE, chunk_count)
    return normalize_vectors(embeddings + offset).astype(np.float32), sample_counts.astype(np.float32)


@pytest.mark.parametrize("offset", [0, 3])
@pytest.mark.parametrize("speaker_count", [2, 3, 5])
def test_speakers_are_found_at_any_similarity_scale(speaker_count, offset):
    labels = cluster_chunks(*create_chunks(speaker_count, offset=offset), links={})
    assert len(set(labels)) == speaker_count
    assert labels == labels[:speaker_count] * (30 // speaker_count)


def test_links_select_one_speaker_unless_count_is_given():
    links = {(index, index + 1): 0.98 for index in range(29)}
    assert set(cluster_chunks(*create_chunks(1), links)) == {0}
    assert len(set(cluster_chunks(*create_chunks(1), links, num_speakers=3))) == 3


def test_separated_embeddings_override_links():
    links = {(index, index + 1): 0.98 for index in range(29)}
    assert len(set(cluster_chunks(*create_chunks(2), links))) == 2


def test_given_count_is_limited_by_chunk_count():
    assert cluster_chunks(*create_chunks(1, chunk_count=1), {}, num_speakers=4) == [0]


def test_turns_partition_span_and_ignore_slivers():
    chunks = [Span(0, 16000), Span(16000, 19000), Span(19000, 40000), Span(44000, 60000)]
    turns = cut_turns(Span(0, 64000), chunks, [0, 1, 0, 1], overlaps=[Span(61000, 64000)])
    assert turns == [Turn(Span(0, 42000), 0, False), Turn(Span(42000, 64000), 1, True)]
