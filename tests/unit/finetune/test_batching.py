from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from earmark.audio.samples import SAMPLE_RATE
from earmark.formats.table_reader import read_reference_manifest
from earmark.kernels.buckets import round_up_to_bucket
from finetune.augmentation import SpecAugment, change_speed
from finetune.config import TrainingOptions
from finetune.dataset import Example, Utterance
from finetune.training.batching import BatchReader, StepPlanner
from tests.support.datasets import write_dataset

MAX_SAMPLES = 25 * SAMPLE_RATE


@settings(max_examples=30)
@given(st.lists(st.integers(4000, MAX_SAMPLES), min_size=1, max_size=60), st.integers(0, 40))
def test_epoch_has_each_example_once_and_resumes_alike(sample_counts, start_step):
    examples = [
        Example(Utterance(None, length, frozenset()), [index]) for index, length in enumerate(sample_counts)
    ]
    planner = StepPlanner(examples, TrainingOptions(speed_probability=1), MAX_SAMPLES)
    epoch = planner.plan_epoch(0)
    assert Counter(example.label[0] for plan in epoch for example in plan.examples) == Counter(
        range(len(examples))
    )
    for plan in epoch:
        lengths = [
            example.utterance.sample_count / speed
            for example, speed in zip(plan.examples, plan.speeds, strict=True)
        ]
        assert max(lengths) <= MAX_SAMPLES
        assert len(lengths) == 1 or len(lengths) * max(lengths) <= 1.5 * 24 * SAMPLE_RATE
    assert next(planner.iter_steps(start_step)) == next(islice(planner.iter_steps(), start_step, None))


def test_buckets_are_few_and_add_little_padding():
    lengths = range(SAMPLE_RATE, 30 * SAMPLE_RATE, 997)
    assert len(set(map(round_up_to_bucket, lengths))) < 50
    assert all(length <= round_up_to_bucket(length) < 1.08 * length + 1280 for length in lengths)


def test_workers_yield_same_batches_as_main_process(tmp_path):
    entries = read_reference_manifest(write_dataset(tmp_path, train=list("abcd")) / "train.jsonl")
    examples = [Example(Utterance(entry, SAMPLE_RATE, frozenset()), [1]) for entry in entries]
    options = TrainingOptions(batch_size=2, speed_probability=1, noise_probability=1, gain_probability=1)
    plans = StepPlanner(examples, options, MAX_SAMPLES).plan_epoch(0)
    inline, from_worker = (
        list(
            BatchReader(options.model_copy(update={"data_workers": count}), is_gpu=False).iter_batches(plans)
        )
        for count in (0, 1)
    )
    assert len(inline) == 2
    for expected, actual in zip(inline, from_worker, strict=True):
        assert torch.equal(expected.waveforms, actual.waveforms)


@pytest.mark.parametrize("speed", [0.9, 1.1])
def test_speed_changes_duration_and_pitch(speed):
    tone = np.sin(2 * np.pi * 1000 * np.arange(SAMPLE_RATE) / SAMPLE_RATE).astype(np.float32)
    changed = change_speed(tone, speed)
    assert len(changed) == pytest.approx(SAMPLE_RATE / speed, abs=1)
    peak_hz = np.abs(np.fft.rfft(changed)).argmax() * SAMPLE_RATE / len(changed)
    assert peak_hz == pytest.approx(1000 * speed, abs=2)


def test_spec_augment_masks_expected_fraction_in_training_only():
    torch.manual_seed(0)
    augment, features = (
        SpecAugment(TrainingOptions(time_mask_fraction=0.1), 100, torch.device("cpu")),
        torch.ones(64, 8, 1000),
    )
    assert 1 - augment(features).mean().item() == pytest.approx(0.095, abs=0.015)
    assert torch.equal(augment.eval()(features), features)
