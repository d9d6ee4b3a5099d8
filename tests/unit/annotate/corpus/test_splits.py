import json
import tempfile
from collections import Counter, defaultdict
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annotate.corpus.export import export_dataset
from annotate.corpus.recordings import update_recording
from annotate.corpus.segments import Direction
from annotate.corpus.splits import SplitUnit, assign_splits
from annotate.review.boundaries import merge_segments, resize_segment, split_segment
from annotate.workspace import Workspace
from earmark.audio.samples import Span, to_samples
from earmark.errors import EarmarkError
from earmark.formats.manifest import Split
from earmark.settings import Settings
from tests.support.factories import (
    create_segment_edit,
    import_files,
    list_segments,
    submit_review,
    write_manifest,
    write_noise,
)

CLIP_SAMPLES = to_samples(5)
RECORDING_SECONDS = 20
UNASSIGNED = -1


def simulate_imports(imports):
    """Assign each list of units in turn, and return the samples per split and the splits per speaker."""
    assigned_samples = Counter()
    speaker_splits = defaultdict(set)
    for units in imports:
        for unit, split in zip(units, assign_splits(units, assigned_samples, speaker_splits), strict=True):
            assigned_samples[split] += unit.sample_count
            if unit.speaker:
                speaker_splits[unit.speaker].add(split)
    return assigned_samples, speaker_splits


def compute_fractions(assigned_samples):
    return {
        split: sample_count / assigned_samples.total() for split, sample_count in assigned_samples.items()
    }


@pytest.mark.parametrize(
    "imports",
    [
        [[SplitUnit(1, None, CLIP_SAMPLES)] * 720],
        [[SplitUnit(1, "s", CLIP_SAMPLES)] * 60],
        [[SplitUnit(index, "s", CLIP_SAMPLES) for index in range(300)]],
        [[SplitUnit(index, "s", CLIP_SAMPLES)] for index in range(300)],
        [[SplitUnit(index, f"s{index % 2}", CLIP_SAMPLES) for index in range(300)]],
    ],
    ids=["one hour", "five minutes", "one speaker", "one speaker, one import per clip", "two speakers"],
)
def test_assignment_fills_all_splits_with_few_speakers(imports):
    assigned_samples, _ = simulate_imports(imports)
    fractions = compute_fractions(assigned_samples)
    assert fractions["train"] > 0.55
    assert fractions["dev"] > 0.02
    assert fractions["test"] > 0.1


@given(st.lists(st.integers(10, 60), min_size=15, max_size=30), st.booleans())
@settings(max_examples=30)
def test_assignment_is_speaker_disjoint_with_many_speakers(clip_counts, is_single_import):
    imports = [
        [SplitUnit(100 * speaker + index, f"s{speaker}", CLIP_SAMPLES) for index in range(clip_count)]
        for speaker, clip_count in enumerate(clip_counts)
    ]
    if is_single_import:
        imports = [[unit for units in imports for unit in units]]
    assigned_samples, speaker_splits = simulate_imports(imports)
    assert compute_fractions(assigned_samples) == pytest.approx(
        {"train": 0.7, "dev": 0.1, "test": 0.2}, abs=0.1
    )
    if is_single_import:
        assert all(len(splits) == 1 for splits in speaker_splits.values())


def test_held_out_splits_stop_at_maximum_size():
    assigned_samples, _ = simulate_imports(
        [[SplitUnit(index, None, to_samples(600)) for index in range(300)]]
    )
    assert (assigned_samples["dev"], assigned_samples["test"]) == (to_samples(3600), to_samples(7200))


OPTIONAL_SPLITS = st.sampled_from([None, "train", "dev", "test"])
MANIFEST_SPANS = st.lists(
    st.tuples(st.integers(0, 16), st.integers(1, 4), OPTIONAL_SPLITS), min_size=1, max_size=5
)
EDIT_ACTIONS = st.sampled_from(["correct", "split", "merge", "grow", "shrink", "relabel"])
OPERATIONS = st.one_of(
    st.tuples(st.just("import"), st.integers(0, 1), MANIFEST_SPANS, st.booleans()),
    st.tuples(EDIT_ACTIONS, st.integers(0, 20)),
    st.tuples(st.just("export")),
)


def import_spans(workspace, directory, seed, spans, reviewed):
    audio_path = write_noise(directory / f"{seed}.wav", RECORDING_SECONDS, seed)
    rows = [
        {
            "audio_filepath": audio_path.name,
            "text": "x",
            "offset": offset,
            "duration": duration,
            "split": split,
        }
        for offset, duration, split in spans
    ]
    import_files(
        workspace, write_manifest(directory / "manifest.jsonl", rows), language="en", reviewed=reviewed
    )


def export_and_reimport(workspace, output_directory):
    export_dataset(workspace, output_directory)
    splits_by_key = {segment.key: segment.split for segment in list_segments(workspace)}
    for manifest_path in output_directory.glob("*.jsonl"):
        for row in map(json.loads, manifest_path.read_text().splitlines()):
            assert row["split"] == splits_by_key[row["id"]]
    assert import_files(workspace, output_directory, reviewed=True).added_segment_count == 0


def edit_segment(workspace, action, segment_index):
    segments = list_segments(workspace)
    segment = segments[segment_index % len(segments)]
    edit = create_segment_edit(segment, "text")
    match action:
        case "correct":
            submit_review(workspace, segment.id, "corrected")
        case "split":
            split_segment(workspace, "first", edit, (segment.start + segment.end) // 2, "more")
        case "merge":
            merge_segments(workspace, "first", edit, Direction.NEXT)
        case "relabel":
            update_recording(workspace, segment.recording_id, "uz", "another")
        case "grow":
            resize_segment(workspace, "first", edit, Span(segment.start, segment.end + to_samples(1.5)))
        case "shrink":
            resize_segment(workspace, "first", edit, Span(segment.start, segment.end - to_samples(0.5)))


@given(st.lists(OPERATIONS, min_size=4, max_size=12))
@settings(max_examples=15)
def test_audio_never_changes_split(operations):
    # By recording ID, the index in Split of the first split that each sample was in.
    first_splits = defaultdict(lambda: np.full(to_samples(RECORDING_SECONDS), UNASSIGNED, np.int8))
    with (
        tempfile.TemporaryDirectory() as directory,
        closing(Workspace(Settings(home=Path(directory, "home")))) as workspace,
    ):
        for operation_index, (action, *arguments) in enumerate(operations):
            if action == "import":
                import_spans(workspace, Path(directory), *arguments)
            elif list_segments(workspace):
                with suppress(EarmarkError):  # a rejected operation must also preserve the invariant
                    if action == "export":
                        export_and_reimport(workspace, Path(directory, f"export{operation_index}"))
                    else:
                        edit_segment(workspace, action, *arguments)
            for segment in list_segments(workspace):
                split_index = list(Split).index(segment.split)
                sample_splits = first_splits[segment.recording_id][segment.start : segment.end]
                sample_splits[sample_splits == UNASSIGNED] = split_index
                assert (sample_splits == split_index).all()
