"""Storage of decoded samples, so that a file is decoded only once and can be read in any order."""

import tempfile
import threading
import weakref

import numpy as np

from earmark.audio.samples import SAMPLE_RATE, Span, Waveform
from earmark.errors import AudioError

MAX_IN_MEMORY_SAMPLES = 120 * SAMPLE_RATE
SAMPLE_BYTES = np.dtype(np.float32).itemsize


class SampleSpool:
    """A growing waveform that threads can share. A long one moves to an unnamed temporary file."""

    def __init__(self) -> None:
        """Start with no samples."""
        self.sample_count = 0
        self._lock = threading.Lock()
        self._file = tempfile.SpooledTemporaryFile(MAX_IN_MEMORY_SAMPLES * SAMPLE_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append_block(self, block: Waveform) -> None:
        """Append `block`, or raise an AudioError if the temporary directory cannot hold it."""
        with self._lock:
            try:
                self._file.seek(self.sample_count * SAMPLE_BYTES)
                self._file.write(np.ascontiguousarray(block).data)
                self._file.flush()
            except OSError as error:
                raise AudioError(
                    f"The decoded audio cannot be written to the temporary directory: {error.strerror}. "
                    "It takes 230 MB per hour. Free some space, or set TMPDIR."
                ) from None
            self.sample_count += len(block)

    def read_span(self, span: Span) -> Waveform:
        """Return a copy of the samples of `span`, as far as they exist."""
        with self._lock:
            waveform = np.empty(max(0, min(span.end, self.sample_count) - span.start), np.float32)
            self._file.seek(span.start * SAMPLE_BYTES)
            self._file.readinto(waveform.data)
        return waveform
