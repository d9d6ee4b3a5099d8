"""Clustering speaker embeddings with no similarity threshold, so that any encoder can be used.

Average linkage gives a partition for each speaker count, and the best silhouette selects one. A silhouette
is undefined for one cluster, so weakly separated clusters are merged if the segmentation model links them.
"""

import math
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from earmark.audio.samples import to_samples
from earmark.diarization.chunks import ChunkLinks
from earmark.diarization.models import FloatArray
from earmark.speakers import MAX_SPEAKER_COUNT

MIN_RELIABLE_SAMPLES = to_samples(1.2)  # shorter chunks have noisy embeddings, and only join a cluster
MIN_CLUSTERED_CHUNKS = 4
MAX_CLUSTERED_CHUNKS = 1000  # bounds the cubic time of linkage
SINGLE_SPEAKER_LINK = 0.8  # the mean link between clusters above which they are one speaker
MIN_SEPARATED_SILHOUETTE = 0.35  # one voice's chunks rarely score higher when they are divided

type Labels = NDArray[np.intp]


def cluster_chunks(
    embeddings: FloatArray, sample_counts: FloatArray, links: ChunkLinks, num_speakers: int | None = None
) -> list[int]:
    """Return a cluster index for each of the unit-length `embeddings`, weighted by `sample_counts`."""
    indices = _select_reliable_chunks(sample_counts, max(MIN_CLUSTERED_CHUNKS, 2 * (num_speakers or 0)))
    weights = sample_counts[indices]
    similarities = embeddings @ embeddings[indices].T
    partitions = _compute_partitions(similarities[indices], weights)
    cluster_count = min(
        num_speakers or _select_count(partitions, similarities[indices], weights), len(indices)
    )
    membership = _compute_membership(partitions[cluster_count], weights)
    labels = (similarities @ membership / membership.sum(axis=0)).argmax(axis=1)
    labels[indices] = partitions[cluster_count]
    if num_speakers is None and _are_clusters_linked(labels, links):
        # The segmentation model can miss a change, so clearly separated embeddings take precedence.
        silhouette = _compute_silhouette(labels[indices], similarities[indices], weights)
        if silhouette < MIN_SEPARATED_SILHOUETTE or weights.min() < MIN_RELIABLE_SAMPLES:
            return [0] * len(labels)
    return [int(label) for label in labels]


def _are_clusters_linked(labels: Labels, links: ChunkLinks) -> bool:
    """Return whether the segmentation model takes chunks of different clusters for one speaker."""
    cross_links = [link for (first, second), link in links.items() if labels[first] != labels[second]]
    return bool(cross_links) and fmean(cross_links) > SINGLE_SPEAKER_LINK


def _select_reliable_chunks(sample_counts: FloatArray, min_count: int) -> Labels:
    """Return the indices of the long chunks, or of the `min_count` longest, thinned evenly if too many."""
    count = max(min_count, int((sample_counts >= MIN_RELIABLE_SAMPLES).sum()))
    indices = np.sort(np.argsort(-sample_counts)[:count])
    return indices[:: math.ceil(len(indices) / MAX_CLUSTERED_CHUNKS)]


def _compute_partitions(similarities: FloatArray, weights: FloatArray) -> dict[int, Labels]:
    """Merge clusters by weighted average linkage, and return the labels by cluster count."""
    similarities, weights = similarities.copy(), weights.copy()
    np.fill_diagonal(similarities, -np.inf)
    labels = np.arange(len(weights))
    partitions = {len(weights): labels.copy()}
    for cluster_count in range(len(weights) - 1, 0, -1):
        pair = list(divmod(int(similarities.argmax()), len(weights)))
        target, merged = pair
        similarities[target] = similarities[:, target] = np.average(similarities[pair], 0, weights[pair])
        similarities[merged] = similarities[:, merged] = -np.inf
        weights[target] += weights[merged]
        labels[labels == merged] = target
        partitions[cluster_count] = np.unique(labels, return_inverse=True)[1]
    return partitions


def _select_count(partitions: dict[int, Labels], similarities: FloatArray, weights: FloatArray) -> int:
    """Return the cluster count with the highest silhouette, which is at least 2 if there are two chunks."""
    counts = range(2, min(len(weights), MAX_SPEAKER_COUNT) + 1)
    return max(
        counts, key=lambda count: _compute_silhouette(partitions[count], similarities, weights), default=1
    )


def _compute_silhouette(labels: Labels, similarities: FloatArray, weights: FloatArray) -> float:
    """Return the weighted mean silhouette under cosine distance. A cluster of one chunk scores 0."""
    membership = _compute_membership(labels, weights)
    is_member = membership > 0
    distances = 1 - similarities
    np.fill_diagonal(distances, 0)
    other_weights = membership.sum(axis=0) - membership
    mean_distances = distances @ membership / np.maximum(other_weights, 1)
    within = mean_distances[is_member]
    between = np.where(is_member, np.inf, mean_distances).min(axis=1)
    scores = (between - within) / np.maximum(np.maximum(within, between), 1e-9)
    return float(np.average(np.where(other_weights[is_member] > 0, scores, 0), weights=weights))


def _compute_membership(labels: Labels, weights: FloatArray) -> FloatArray:
    """Return a (chunk, cluster) matrix with each chunk's weight in the column of its cluster."""
    membership = np.zeros((len(labels), labels.max() + 1), np.float32)
    membership[np.arange(len(labels)), labels] = weights
    return membership
