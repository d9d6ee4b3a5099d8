"""Placing decoded frames on the timeline that their container's timestamps define."""

from collections.abc import Iterable, Iterator

import av
import numpy as np

from earmark.audio.samples import SAMPLE_RATE, to_samples

MAX_GAP_SECONDS = 3600  # a longer jump is a new clock, not missing audio
MIN_CLOCK_RESET_SECONDS = 1  # a shorter step back is jitter
MAX_SILENT_FRAME_SAMPLES = 10 * SAMPLE_RATE

# The drift that is attributed to jitter, by FFmpeg demuxer. Other formats store no timestamps: FFmpeg derives
# them from packet sizes, which proves nothing about gaps.
JITTER_TOLERANCE_SECONDS = {
    **dict.fromkeys(("matroska", "mov", "flv", "live_flv", "mpegts", "mpeg", "ogg", "nut", "flac"), 0.1),
    **dict.fromkeys(("asf", "avi", "rm"), 0.5),  # one timestamp covers many frames
}


class Timeline:
    """Tracks the position of one stream's frames, and fills the gaps between them with silence."""

    def __init__(self, demuxer_name: str, time_base: float) -> None:
        """Follow timestamps in units of `time_base` seconds, if the format `demuxer_name` stores any."""
        self._tolerance_seconds = JITTER_TOLERANCE_SECONDS.get(demuxer_name.split(",")[0])
        self._time_base = time_base
        self.end_seconds: float | None = None  # the timestamp at which the frames so far end
        self.skipped_jump_count = 0  # jumps above MAX_GAP_SECONDS

    def fill_gaps(self, frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame]:
        """Yield `frames`, with silence wherever their timestamps are ahead of the audio before them."""
        if self._tolerance_seconds is None:
            yield from frames
            return
        iterator = iter(frames)
        frame = next(iterator, None)
        while frame is not None:
            next_frame = next(iterator, None)
            duration_seconds = frame.samples / frame.sample_rate
            if (pts := frame.pts) is not None:
                start_seconds = pts * self._time_base
                if self.end_seconds is None:
                    self.end_seconds = start_seconds
                elif abs(start_seconds - self.end_seconds) > self._tolerance_seconds:
                    drift_seconds = start_seconds - self.end_seconds
                    if self._is_confirmed(start_seconds + duration_seconds, drift_seconds, next_frame):
                        yield from self._follow_jump(drift_seconds)
            if self.end_seconds is not None:
                self.end_seconds += duration_seconds
            yield frame
            frame = next_frame

    def _is_confirmed(
        self, end_seconds: float, drift_seconds: float, next_frame: av.AudioFrame | None
    ) -> bool:
        """Return whether `next_frame` shares the drift. Otherwise a single timestamp is corrupt."""
        if next_frame is None:
            return False
        if next_frame.pts is None:
            return True
        next_drift_seconds = drift_seconds + next_frame.pts * self._time_base - end_seconds
        return next_drift_seconds / drift_seconds > 0.5

    def _follow_jump(self, drift_seconds: float) -> Iterator[av.AudioFrame]:
        assert self.end_seconds is not None
        if -MIN_CLOCK_RESET_SECONDS < drift_seconds < 0:
            return
        self.end_seconds += drift_seconds
        if drift_seconds > MAX_GAP_SECONDS:
            self.skipped_jump_count += 1
        elif drift_seconds > 0:
            yield from iter_silent_frames(drift_seconds)


def iter_silent_frames(seconds: float) -> Iterator[av.AudioFrame]:
    """Yield `seconds` of mono silence, in frames of bounded size and with no timestamps."""
    sample_count = to_samples(seconds)
    for start in range(0, sample_count, MAX_SILENT_FRAME_SAMPLES):
        samples = np.zeros((1, min(MAX_SILENT_FRAME_SAMPLES, sample_count - start)), np.float32)
        frame = av.AudioFrame.from_ndarray(samples, "flt", "mono")
        frame.sample_rate = SAMPLE_RATE
        yield frame
