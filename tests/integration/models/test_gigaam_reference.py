"""Earmark's GigaAM network against stored outputs of the upstream implementation."""

from pathlib import Path

import numpy as np
import pytest
import torch

from earmark.inference.model import load_model
from tests.support.models.random_checkpoints import create_probe_waveform

EXPECTED_LOG_PROBS = np.load(Path(__file__).parents[2] / "data/gigaam_expected.npz")


@pytest.mark.parametrize("size", ["tiny", "220m", "600m"])
@torch.inference_mode()
def test_gigaam_matches_upstream_alone_and_in_padded_batch(create_gigaam_checkpoint, size):
    recognizer = load_model(create_gigaam_checkpoint(size)).recognizer
    sample_counts = [int(key.split("_")[1]) for key in EXPECTED_LOG_PROBS if key.startswith(size)]
    assert sample_counts
    batches = [[sample_count] for sample_count in sample_counts] + [[*sample_counts, 60_000]]
    for batch in batches:
        clips = [create_probe_waveform(sample_count) for sample_count in batch]
        log_probs, frame_counts = recognizer.module(*recognizer.prepare_inputs(clips))
        for sample_count, padded, frame_count in zip(batch, log_probs.cpu(), frame_counts, strict=True):
            if sample_count in sample_counts:
                expected = EXPECTED_LOG_PROBS[f"{size}_{sample_count}"]
                np.testing.assert_allclose(padded[:frame_count], expected, atol=1e-3, rtol=0)
