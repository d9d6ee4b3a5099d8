"""The example speech clip, and writers for the media files that phones, browsers and recorders produce."""

import io

import av
import numpy as np
import soundfile

from earmark.audio.samples import SAMPLE_RATE
from earmark.audio.source import open_audio
from earmark.settings import NO_AUDIO_LIMITS
from earmark.transcription import EXAMPLE_AUDIO_PATH

EXAMPLE_WAVEFORM = soundfile.read(EXAMPLE_AUDIO_PATH, dtype="float32")[0]

ENCODER_FRAME_SAMPLES = 1600
VIDEO_SIZE_PIXELS = 32
CHANNEL_LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1"}


class UnseekableWriter(io.RawIOBase):
    """A file that behaves like a pipe, so that a muxer cannot seek back to write the duration."""

    def __init__(self, file):
        self.file = file

    def writable(self):
        return True

    def write(self, data):
        return self.file.write(data)


def decode_file(path):
    """Decode the whole file at `path` to one waveform."""
    return np.concatenate(list(open_audio(path, NO_AUDIO_LIMITS).iter_blocks()))


def encode_media(
    path,
    waveform,
    container_format,
    codec,
    sample_rate=44100,
    video_codec=None,
    is_seekable=True,
    bit_rate=None,
):
    """Write `waveform` to `path`. It is 16 kHz, of shape (samples,) or (channels, samples), or None."""
    with (
        path.open("wb") as file,
        av.open(file if is_seekable else UnseekableWriter(file), "w", format=container_format) as container,
    ):
        # All streams must be added before the first packet is written.
        video_stream = _add_video_stream(container, video_codec) if video_codec else None
        if waveform is not None:
            channels = np.ascontiguousarray(np.atleast_2d(waveform), np.float32)
            audio_stream = container.add_stream(
                codec, rate=sample_rate, layout=CHANNEL_LAYOUTS[len(channels)]
            )
            if bit_rate:
                audio_stream.cctx.bit_rate = bit_rate
        if video_stream:
            frame = av.VideoFrame(VIDEO_SIZE_PIXELS, VIDEO_SIZE_PIXELS, "rgb24")
            frame = frame.reformat(format=video_stream.cctx.pix_fmt)
            container.mux([*video_stream.encode(frame), *video_stream.encode(None)])
        if waveform is not None:
            _mux_audio(container, audio_stream, channels)
    return path


def _add_video_stream(container, codec):
    stream = container.add_stream(codec, rate=1)
    stream.cctx.width = VIDEO_SIZE_PIXELS
    stream.cctx.height = VIDEO_SIZE_PIXELS
    stream.cctx.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    if codec == "mjpeg":
        stream.disposition = av.stream.Disposition.attached_pic
    return stream


def _mux_audio(container, stream, channels):
    for start in range(0, channels.shape[1], ENCODER_FRAME_SAMPLES):
        samples = channels[:, start : start + ENCODER_FRAME_SAMPLES].copy()
        frame = av.AudioFrame.from_ndarray(samples, "fltp", CHANNEL_LAYOUTS[len(channels)])
        frame.sample_rate = SAMPLE_RATE
        frame.pts = start
        container.mux(stream.encode(frame))
    container.mux(stream.encode(None))


def _create_soundfile_writer(subtype, file_format="WAV", gain=1.0, dc_offset=0.0):
    def write_file(path, waveform):
        soundfile.write(path, waveform * gain + dc_offset, SAMPLE_RATE, subtype, format=file_format)

    return write_file


def _create_av_writer(container_format, codec, channel_gains=(1,), **options):
    def write_file(path, waveform):
        channels = np.stack([gain * waveform for gain in channel_gains])
        encode_media(path, channels, container_format, codec, **options)

    return write_file


def _write_mp3_with_mislabeled_cover(path, waveform):
    content = encode_media(path, waveform, "mp3", "libmp3lame", video_codec="mjpeg").read_bytes()
    assert b"image/jpeg\0" in content
    path.write_bytes(content.replace(b"image/jpeg\0", b"image/png\0\0"))


_write_browser_webm = _create_av_writer("webm", "libopus", sample_rate=48000, is_seekable=False)

# Each file name maps to a function of (path, waveform) that writes the file.
MEDIA_WRITERS = {
    "opposite phase.wav": _create_av_writer("wav", "pcm_s16le", (1, -1)),
    "nearly opposite phase.mp3": _create_av_writer("mp3", "libmp3lame", (1, -0.9), sample_rate=48000),
    "right only.wav": _create_av_writer("wav", "pcm_s16le", (0, 1)),
    "surround.ac3": _create_av_writer("ac3", "ac3", (0, 0, 1, 0, 0, 0), sample_rate=48000),
    "index at the end.m4a": _create_av_writer("ipod", "aac"),
    "lossless.m4a": _create_av_writer("ipod", "alac"),
    "cover.m4a": _create_av_writer("mp4", "aac", video_codec="mjpeg"),
    "mislabeled cover.mp3": _write_mp3_with_mislabeled_cover,
    "browser.webm": _write_browser_webm,
    "really webm.wav": _write_browser_webm,
    "really webm.mp3": _write_browser_webm,
    "no extension": _create_av_writer("ogg", "libopus", sample_rate=48000),
    "piped.wav": _create_av_writer("wav", "pcm_s16le", is_seekable=False),
    "whatsapp.opus": _create_av_writer("ogg", "libopus", sample_rate=16000, bit_rate=24000),
    "raw.aac": _create_av_writer("adts", "aac"),
    "recorder.wma": _create_av_writer("asf", "wmav2", bit_rate=128000),
    "film.mp4": _create_av_writer("mp4", "aac", video_codec="mpeg4"),
    "film.mkv": _create_av_writer("matroska", "flac", sample_rate=96000, video_codec="mpeg4"),
    "a-law.wav": _create_av_writer("wav", "pcm_alaw", sample_rate=8000),
    "mu-law.wav": _create_av_writer("wav", "pcm_mulaw", sample_rate=8000),
    "adpcm.wav": _create_soundfile_writer("IMA_ADPCM"),
    "8 bits.wav": _create_soundfile_writer("PCM_U8"),
    "24 bits extensible.wav": _create_soundfile_writer("PCM_24", "WAVEX"),
    "float far too loud.wav": _create_soundfile_writer("FLOAT", gain=32768),
    "very quiet.wav": _create_soundfile_writer("PCM_24", gain=0.002),
    "dc offset.wav": _create_soundfile_writer("PCM_16", gain=0.3, dc_offset=0.4),
    "editor.aiff": _create_soundfile_writer("PCM_16", "AIFF"),
    "សំឡេង دەنگ o'zbek tili.flac": _create_soundfile_writer("PCM_16", "FLAC"),
}
