"""The files of a stream in progress. Every write is flushed, so a killed process loses nothing."""

import time
import uuid
import wave
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from annotate.workspace import Workspace
from earmark.audio.samples import SAMPLE_RATE, Span, Waveform
from earmark.streaming.stream import convert_to_waveform
from earmark.transcript import Hypothesis
from earmark.utils.files import read_json_model, write_json_model

DIRECTORY_PREFIX = "live-"  # in the workspace's inbox
SAMPLE_BYTES = 2
WAV_HEADER_BYTES = 44


class StreamInfo(BaseModel):
    """The parameters of a stream."""

    models: list[str]
    language: str | None
    file_name: str


class JournalRecord(BaseModel):
    """A closed span if `model` is None, and otherwise that model's final result for the span."""

    span: Span
    model: str | None = None
    model_languages: tuple[str, ...] = ()
    hypothesis: Hypothesis = Hypothesis()


class StreamSpool:
    """A directory with a stream's parameters, its audio as a WAV file, and a journal of its results."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.info = read_json_model(directory / "stream.json", StreamInfo)
        self.audio_path = directory / self.info.file_name
        self._journal_path = directory / "journal.jsonl"

    def count_samples(self) -> int:
        """Return the number of samples on disk."""
        return max(0, self.audio_path.stat().st_size - WAV_HEADER_BYTES) // SAMPLE_BYTES

    def append_audio(self, pcm_bytes: bytes) -> None:
        """Append 16-bit little-endian samples."""
        with self.audio_path.open("ab") as file:
            file.write(pcm_bytes)

    def finish_audio(self) -> None:
        """Write the length into the WAV header. This needs no free disk space, and may be repeated."""
        data_bytes = self.count_samples() * SAMPLE_BYTES
        with self.audio_path.open("r+b") as file:
            for offset, chunk_bytes in ((4, data_bytes + WAV_HEADER_BYTES - 8), (40, data_bytes)):
                file.seek(offset)
                file.write(chunk_bytes.to_bytes(4, "little"))

    def read_audio(self, span: Span) -> Waveform:
        """Read the samples of `span`."""
        offset = WAV_HEADER_BYTES + SAMPLE_BYTES * span.start
        return convert_to_waveform(np.fromfile(self.audio_path, "<i2", span.sample_count, offset=offset))

    def append_record(self, record: JournalRecord) -> None:
        """Append `record` to the journal."""
        with self._journal_path.open("ab") as file:
            file.write(record.model_dump_json().encode() + b"\n")

    def iter_records(self) -> Iterator[JournalRecord]:
        """Yield the journal's records, up to one whose write was interrupted."""
        if not self._journal_path.exists():
            return
        with self._journal_path.open("rb") as file:
            for line in file:
                try:
                    yield JournalRecord.model_validate_json(line)
                except ValidationError:
                    return


def create_spool(workspace: Workspace, models: list[str], language: str | None) -> StreamSpool:
    """Create an empty spool in the inbox of `workspace`."""
    directory = workspace.inbox_directory / f"{DIRECTORY_PREFIX}{uuid.uuid4().hex}"
    directory.mkdir()
    info = StreamInfo(models=models, language=language, file_name=time.strftime("Live %Y-%m-%d %H.%M.%S.wav"))
    with wave.open(str(directory / info.file_name), "wb") as file:
        file.setparams((1, SAMPLE_BYTES, SAMPLE_RATE, 0, "NONE", ""))
    write_json_model(directory / "stream.json", info)
    return StreamSpool(directory)
