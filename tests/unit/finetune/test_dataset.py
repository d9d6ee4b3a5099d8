import tempfile
from pathlib import Path

import numpy as np
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from earmark.audio.samples import SAMPLE_RATE
from earmark.datasets.loading import iter_utterance_audio
from earmark.utils.progress import ignore_progress
from finetune.dataset import extract_spans, load_corpus
from finetune.workers import WorkerPool
from tests.support.factories import write_manifest

UNIT_SAMPLES, UNIT_COUNT = SAMPLE_RATE // 5, 10
# Each sample's value tells which unit of the recording it is from.
RECORDING = np.repeat(100 * np.arange(1, UNIT_COUNT + 1), UNIT_SAMPLES).astype(np.int16)

rows_strategy = st.lists(
    st.tuples(
        st.sampled_from(["first", "second"]),
        st.sampled_from(["train", "unlabeled", "dev", "test"]),
        st.integers(0, UNIT_COUNT - 1),
        st.integers(1, 3),
    ),
    max_size=10,
)


def list_units(entries):
    return {
        int(value) for _, clip in iter_utterance_audio(entries) for value in np.unique(np.rint(clip * 327.68))
    }


@settings(max_examples=40)
@given(rows_strategy, st.sampled_from(["spans", "wav", "flac"]))
def test_held_out_audio_never_reaches_training(rows, layout):
    """Rows are spans of one recording that may overlap, or copies of its units in other files."""
    with tempfile.TemporaryDirectory() as temporary_path, WorkerPool() as pool:
        root = Path(temporary_path)
        soundfile.write(root / "recording.flac", RECORDING, SAMPLE_RATE)
        manifests = {
            (name, split): []
            for name in ("first", "second")
            for split in ("train", "unlabeled", "dev", "test")
        }
        for index, (name, split, unit, length) in enumerate(
            [("first", "train", 0, 1), ("second", "train", 1, 1), *rows]
        ):
            if layout == "spans":
                duration = min(length, UNIT_COUNT - unit) / 5
                row = {
                    "audio_filepath": f"../{name}/../recording.flac",
                    "offset": unit / 5,
                    "duration": duration,
                }
            else:
                path = root / f"{index}.{layout if split == 'test' else 'flac'}"
                soundfile.write(path, RECORDING[unit * UNIT_SAMPLES :][:UNIT_SAMPLES], SAMPLE_RATE)
                row = {"audio_filepath": str(path)}
            manifests[name, split].append(row | {"text": "a"})
        for (name, split), records in manifests.items():
            (root / name).mkdir(exist_ok=True)
            write_manifest(root / name / f"{split}.jsonl", records)

        corpus = load_corpus(
            [root / "first", root / "second"], "en", pool, ignore_progress, include_unlabeled=True
        )
        trainable = extract_spans(corpus.train + corpus.unlabeled, root / "clips")
        held_out_units = list_units(corpus.splits.dev + corpus.splits.test)
        assert not list_units([utterance.entry for utterance in trainable]) & held_out_units
        assert not list_units([utterance.entry for utterance in corpus.dev]) & list_units(corpus.splits.test)
        # Every row is used or reported, and a train row is skipped only for held-out audio.
        used_count = len(trainable) + len(corpus.dev) + len(corpus.splits.test)
        assert used_count + len(corpus.skipped_rows) == len(rows) + 2
        assert len(corpus.train) == sum(
            not list_units([entry]) & held_out_units for entry in corpus.splits.train
        )


def test_unlabeled_row_of_held_out_split_is_skipped(tmp_path):
    for index, name in enumerate("abc"):
        soundfile.write(tmp_path / f"{name}.flac", RECORDING + index, SAMPLE_RATE)
    write_manifest(tmp_path / "train.jsonl", [{"audio_filepath": "a.flac", "text": "a", "language": "mdw"}])
    write_manifest(
        tmp_path / "unlabeled.jsonl",
        [{"audio_filepath": "b.flac", "split": "test"}, {"audio_filepath": "c.flac"}],
    )
    corpus = load_corpus([tmp_path], None, WorkerPool(), ignore_progress, include_unlabeled=True)
    assert [(item.entry.audio_path.name, item.entry.language) for item in corpus.unlabeled] == [
        ("c.flac", "mdw")
    ]
    assert corpus.skipped_rows[0].endswith("line 1: it belongs to test")
