"""Clip fingerprints, for detecting test-set leakage."""

from collections.abc import Sequence, Set

from earmark.audio.flac import compute_audio_fingerprint
from earmark.audio.samples import Waveform
from earmark.datasets.loading import iter_utterance_audio
from earmark.formats.manifest import ManifestEntry


def compute_fingerprints(entry: ManifestEntry, waveform: Waveform) -> set[str]:
    """Return a clip's identifiers: the hash of `waveform`, and the segment key of `entry` if it has one."""
    fingerprints = {compute_audio_fingerprint(waveform)}
    if entry.segment_key:
        fingerprints.add(entry.segment_key)
    return fingerprints


def count_leaked_clips(entries: Sequence[ManifestEntry], training_fingerprints: Set[str]) -> int:
    """Count the `entries` whose audio hash or segment key is in a model's `training_fingerprints`."""
    return sum(
        not training_fingerprints.isdisjoint(compute_fingerprints(entries[index], waveform))
        for index, waveform in iter_utterance_audio(entries)
    )
