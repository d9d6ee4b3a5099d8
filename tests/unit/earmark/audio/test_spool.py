import errno
import tempfile

import numpy as np
import pytest

from earmark.audio.samples import Span
from earmark.audio.spool import MAX_IN_MEMORY_SAMPLES, SampleSpool
from earmark.errors import AudioError


def test_reads_between_appends_return_exact_samples():
    waveform = np.random.default_rng(0).random(MAX_IN_MEMORY_SAMPLES + 5000, np.float32)
    spool = SampleSpool()
    for block in np.array_split(waveform, 5):
        spool.append_block(block)
        np.testing.assert_array_equal(spool.read_span(Span(7, 99)), waveform[7:99])
    np.testing.assert_array_equal(spool.read_span(Span(1, 2 * len(waveform))), waveform[1:])


def test_full_temporary_directory_is_reported(monkeypatch):
    def raise_disk_full(**_options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", raise_disk_full)
    with pytest.raises(AudioError, match=r"No space left on device.*TMPDIR"):
        SampleSpool().append_block(np.zeros(MAX_IN_MEMORY_SAMPLES + 1, np.float32))
