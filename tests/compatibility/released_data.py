"""Names and expected contents of the files in data/, and readers that depend on no application code."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

DATA_PATH = Path(__file__).with_name("data")
FINETUNED_MODEL = "finetuned-model-796773"
ADAPTED_MODEL = "adapted-model-bf1458"
KILLED_RUN = "en-20270109-f21b"
CANCELED_RUN = "en-20270109-267f"
EXPORT_HASH = "73a491067554b666b380456770f5cc4a69eee13c5739fb4f00feee895e712a49"


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def query_database(data_directory, statement, *parameters):
    """Run `statement` on the database in `data_directory`, commit, and return the rows."""
    with closing(sqlite3.connect(data_directory / "earmark.db")) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def read_stored_files(data_directory):
    """Return the bytes of the audio, glossaries, catalog and finished models, by relative path."""
    patterns = ("audio/**/*.flac", "glossaries/*.txt", "catalogue.toml", "models/*-model-*/*")
    paths = (path for pattern in patterns for path in data_directory.glob(pattern))
    return {path.relative_to(data_directory).as_posix(): path.read_bytes() for path in paths}
