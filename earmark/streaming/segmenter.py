"""Incremental segmentation, with the rules that segment a file."""

from itertools import takewhile

import numpy as np

from earmark.audio.loudness import compute_frame_rms, compute_normalization_gain, convert_to_decibels
from earmark.audio.quiet_speech import compute_quiet_speech_gains
from earmark.audio.samples import FRAME_SAMPLES, Span, Waveform, split_frames, to_samples
from earmark.audio.segmentation import VadOptions, segment_speech
from earmark.audio.silero import SileroVad
from earmark.audio.vad import WINDOW_SAMPLES, VoiceActivity

BLOCK_SAMPLES = 2 * FRAME_SAMPLES  # fixed, so that the spans do not depend on the caller's chunk size
LOUDNESS_FRAMES = WINDOW_SAMPLES // FRAME_SAMPLES
RETAINED_SILENCE_SAMPLES = to_samples(2)  # covers the padding and a slow onset
# Shorter segments than a file's, because the delay of a final result grows with its length.
STREAM_VAD_OPTIONS = VadOptions(max_segment_samples=to_samples(10))
# The silence that closes a span, interpolated by the span's length. A long span closes at a shorter pause,
# which leaves time to decode it, and usually avoids a split within speech.
SPAN_LENGTH_SAMPLES = (to_samples(2), to_samples(6))
CLOSING_SILENCE_SAMPLES = (to_samples(0.7), to_samples(0.4))
# Less than a closed span's padding, because decoding that silence provisionally would delay the final result.
OPEN_SPAN_PAD_SAMPLES = to_samples(0.1)


class StreamSegmenter:
    """Finds the speech segments of a stream in constant memory."""

    def __init__(self) -> None:
        """Start at sample 0."""
        self.sample_count = 0  # analyzed so far
        self.open_span: Span | None = None  # speech whose end may still move
        self.retained_start = 0  # no later span starts before this sample index
        self._vad = SileroVad()
        self._remainder = np.zeros(0, np.float32)
        self._recent_rms = np.zeros(0, np.float32)
        # One column per frame from `retained_start`: speech probability, normalized RMS and level.
        self._frame_values = np.zeros((3, 0), np.float32)

    def add_audio(self, waveform: Waveform) -> list[Span]:
        """Analyze the next `waveform` of the stream, and return the spans that it closes."""
        samples = np.concatenate([self._remainder, waveform])
        block_end = len(samples) - len(samples) % BLOCK_SAMPLES
        self._remainder = samples[block_end:].copy()
        closed_spans = []
        for start in range(0, block_end, BLOCK_SAMPLES):
            self._analyze_block(samples[start : start + BLOCK_SAMPLES])
            closed_spans += self._close_spans(is_finished=False)
        return closed_spans

    def finish_stream(self) -> list[Span]:
        """Return the remaining spans, at the end of the stream."""
        if len(self._remainder):
            self._analyze_block(self._remainder)
            self._remainder = self._remainder[:0]
        return self._close_spans(is_finished=True)

    def _analyze_block(self, block: Waveform) -> None:
        frames = split_frames(block - block.mean())
        frame_rms = compute_frame_rms(frames)
        self._recent_rms = np.concatenate([self._recent_rms, frame_rms])[-LOUDNESS_FRAMES:]
        gain = np.float32(compute_normalization_gain(self._recent_rms))
        frame_gains = gain * compute_quiet_speech_gains(self._recent_rms * gain)[-len(frames) :]
        probabilities = self._vad.predict_frames((frames * frame_gains[:, None]).clip(-1, 1))
        values = [probabilities, np.minimum(frame_rms * gain, 1), convert_to_decibels(frame_rms)]
        self._frame_values = np.hstack([self._frame_values, values])
        self.sample_count += len(block)

    def _has_ended(self, span: Span) -> bool:
        silence_samples = self.sample_count - span.end + STREAM_VAD_OPTIONS.speech_pad_samples
        required_samples = np.interp(span.sample_count, SPAN_LENGTH_SAMPLES, CLOSING_SILENCE_SAMPLES)
        return bool(silence_samples >= required_samples)

    def _close_spans(self, *, is_finished: bool) -> list[Span]:
        """Return the new spans whose end is certain, or all if `is_finished`, and discard their frames."""
        if not self._frame_values.size:
            return []
        first_frame = self.retained_start // FRAME_SAMPLES
        offset = first_frame * FRAME_SAMPLES
        probabilities, frame_rms, levels = self._frame_values
        activity = VoiceActivity(probabilities, frame_rms, self.sample_count - offset, levels)
        spans = [
            Span(max(offset + start, self.retained_start), offset + end)
            for start, end in segment_speech(activity, STREAM_VAD_OPTIONS)
            if offset + end > self.retained_start
        ]
        closed_spans = spans if is_finished else list(takewhile(self._has_ended, spans))
        open_spans = spans[len(closed_spans) :]
        self.open_span = None
        if open_spans:
            last_speech_frame = np.flatnonzero(probabilities >= STREAM_VAD_OPTIONS.offset_threshold)[-1]
            max_end = offset + (int(last_speech_frame) + 1) * FRAME_SAMPLES + OPEN_SPAN_PAD_SAMPLES
            start = open_spans[0].start
            self.open_span = Span(start, max(start, min(open_spans[-1].end, max_end)))
        if closed_spans:
            self.retained_start = closed_spans[-1].end
        elif not open_spans:
            self.retained_start = max(self.retained_start, self.sample_count - RETAINED_SILENCE_SAMPLES)
        self._frame_values = self._frame_values[:, self.retained_start // FRAME_SAMPLES - first_frame :]
        return closed_spans
