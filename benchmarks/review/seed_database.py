"""Temporary workspaces, and bulk creation of a large database with real sentences and no audio."""

import json
import random
from collections.abc import Iterator
from contextlib import closing, contextmanager

from annotate.workspace import Workspace
from benchmarks.harness import create_temporary_directory, get_dataset_directory
from earmark.audio.samples import SAMPLE_RATE
from earmark.languages.registry import get_language
from earmark.settings import Settings
from earmark.utils.files import read_lines

LANGUAGE = "uz"
SEEDED_REVIEWER = "earlier"
SEGMENTS_PER_RECORDING = 100
SEGMENT_SAMPLES = 5 * SAMPLE_RATE
SPLIT_CYCLE = 7 * ["train"] + ["dev", "test", "test"]
SEGMENT_COLUMNS = "recording_id, key, start, end, split, status, version, corrected_by, text, search, rank"
DRAFT_WORDS = 8 * [["word", 0, 1, 0.5]]


@contextmanager
def create_temporary_workspace() -> Iterator[Workspace]:
    """Yield an empty workspace that is deleted on exit."""
    with create_temporary_directory() as directory, closing(Workspace(Settings(home=directory))) as workspace:
        yield workspace


def seed_database(workspace: Workspace, segment_count: int) -> None:
    """Insert `segment_count` Uzbek segments, each with a draft. The older half are already corrected."""
    recordings = [
        (f"{index}.wav", SEGMENTS_PER_RECORDING * SEGMENT_SAMPLES, LANGUAGE)
        for index in range(segment_count // SEGMENTS_PER_RECORDING)
    ]
    placeholders = ", ".join("?" for _ in SEGMENT_COLUMNS.split(","))
    with closing(workspace.database.engine.raw_connection()) as connection:
        cursor = connection.cursor()
        cursor.execute("PRAGMA cache_size = -1000000")  # KiB
        cursor.execute("BEGIN")
        cursor.executemany(
            "INSERT INTO recordings (file, name, digest, samples, language, models, created_at)"
            " VALUES ('', ?1, ?1, ?2, ?3, '[\"model\"]', 0)",
            recordings,
        )
        # The full-text index is flushed after each statement, so one statement inserts all the segments.
        cursor.execute(f"CREATE TEMP TABLE staged_segments ({SEGMENT_COLUMNS})")
        cursor.executemany(
            f"INSERT INTO staged_segments VALUES ({placeholders})",
            list(_generate_segment_rows(segment_count)),
        )
        cursor.execute(
            f"INSERT INTO segments ({SEGMENT_COLUMNS}, decision, language, ancestors)"
            " SELECT *, version, ?, '[]' FROM staged_segments",
            [LANGUAGE],
        )
        cursor.execute(
            "INSERT INTO drafts (segment_id, model, language, model_languages, text, words, looping)"
            " SELECT id, 'model', language, '[]', text, ?, 0 FROM segments",
            [json.dumps(DRAFT_WORDS)],
        )
        cursor.execute(
            "INSERT INTO revisions (segment_id, token, action, reviewer, text, status, text_before,"
            " status_before, seconds, note, created_at) SELECT id, version, 'accept', corrected_by, text,"
            " status, text, 'new', 5, '', 0 FROM segments WHERE version IS NOT NULL"
        )
        connection.commit()
    workspace.database.truncate_wal()  # Otherwise a timed request would pay for the WAL checkpoint.


def _generate_segment_rows(segment_count: int) -> Iterator[tuple[object, ...]]:
    """Yield the values of SEGMENT_COLUMNS for each segment."""
    language = get_language(LANGUAGE)
    sentences = read_lines(get_dataset_directory("text-common-voice") / f"{LANGUAGE}.txt")
    text_pairs = [(sentence, language.normalize_for_scoring(sentence)) for sentence in sentences]
    rng = random.Random(0)
    for index in range(segment_count):
        recording_id = index // SEGMENTS_PER_RECORDING + 1
        start = index % SEGMENTS_PER_RECORDING * SEGMENT_SAMPLES
        split = SPLIT_CYCLE[recording_id % len(SPLIT_CYCLE)]
        is_corrected = index < segment_count / 2
        review_state = ("corrected", f"v{index}", SEEDED_REVIEWER) if is_corrected else ("new", None, None)
        text, search_text = rng.choice(text_pairs)
        priority = rng.random()
        yield (
            recording_id,
            f"k{index}",
            start,
            start + SEGMENT_SAMPLES,
            split,
            *review_state,
            text,
            search_text,
            priority,
        )
