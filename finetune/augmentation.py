"""Data augmentation: speed, gain and noise on waveforms, and SpecAugment on features."""

import av
import numpy as np
import torch
from torch import Tensor, nn

from earmark.audio.loudness import TARGET_RMS
from earmark.audio.samples import SAMPLE_RATE, Waveform
from finetune.config import TrainingOptions

SPEED_STEP = 0.025  # speeds are multiples of this, which keeps the resampler's filter bank small


def draw_speeds(count: int, options: TrainingOptions, generator: np.random.Generator) -> list[float]:
    """Draw `count` playback speeds, where 1 leaves a clip unchanged."""
    if not options.augment:
        return [1.0] * count
    changes = generator.uniform(-options.max_speed_change, options.max_speed_change, count)
    changes[generator.random(count) >= options.speed_probability] = 0
    speeds: list[float] = (1 + SPEED_STEP * np.round(changes / SPEED_STEP)).tolist()
    return speeds


def change_speed(waveform: Waveform, speed: float) -> Waveform:
    """Resample `waveform` so that it plays `speed` times as fast, and as much higher."""
    if speed == 1:
        return waveform
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(waveform[None]), format="flt", layout="mono")
    frame.sample_rate = round(SAMPLE_RATE * speed)
    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
    frames = resampler.resample(frame) + resampler.resample(None)
    return np.concatenate([resampled.to_ndarray()[0] for resampled in frames], dtype=np.float32)


def augment_waveform(
    waveform: Waveform, options: TrainingOptions, generator: np.random.Generator
) -> Waveform:
    """Randomly add white noise to a loudness-normalized `waveform`, and change its gain."""
    if not options.augment:
        return waveform
    if generator.random() < options.noise_probability:
        noise_rms = TARGET_RMS * 10 ** (
            -generator.uniform(min(options.noise_snr_db), max(options.noise_snr_db)) / 20
        )
        waveform = waveform + generator.standard_normal(len(waveform), np.float32) * np.float32(noise_rms)
    if generator.random() < options.gain_probability:
        waveform = waveform * np.float32(10 ** (generator.uniform(-1, 1) * options.max_gain_db / 20))
    return waveform


class SpecAugment(nn.Module):
    """Draws time and feature masks on the device, so that a CUDA graph can capture it."""

    def __init__(self, options: TrainingOptions, frames_per_second: float, device: torch.device) -> None:
        super().__init__()
        self.options, self.device = options, device
        self.time_mask_frames = max(1, round(options.time_mask_seconds * frames_per_second))

    def draw_time_mask(self, batch_size: int, frame_count: int) -> Tensor:
        """Draw a (batch, frames) mask that is true for masked frames."""
        return self._draw_spans(
            batch_size, frame_count, self.options.time_mask_fraction, self.time_mask_frames
        )

    def draw_feature_mask(self, batch_size: int, feature_count: int) -> Tensor:
        """Draw a (batch, features) mask that is true for masked channels or mel bins."""
        width = max(1, round(self.options.feature_mask_width * feature_count))
        return self._draw_spans(batch_size, feature_count, self.options.feature_mask_fraction, width)

    def forward(self, features: Tensor) -> Tensor:
        """Set masked parts of `features`, shaped (batch, mel bins, frames), to zero in training mode."""
        if not (self.training and self.options.augment):
            return features
        batch_size, bin_count, frame_count = features.shape
        feature_mask = self.draw_feature_mask(batch_size, bin_count)[:, :, None]
        return features.masked_fill(feature_mask | self.draw_time_mask(batch_size, frame_count)[:, None], 0.0)

    def _draw_spans(self, batch_size: int, length: int, fraction: float, width: int) -> Tensor:
        """Spans may overlap, so that slightly less than `fraction` is masked."""
        uniform = torch.rand(batch_size, 1, length + width - 1, device=self.device)
        is_start = uniform < fraction / width
        return nn.functional.max_pool1d(is_start.float(), width, stride=1)[:, 0] > 0
