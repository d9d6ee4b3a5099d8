"""Chained streams, wrong size fields, and trailing metadata."""

import struct

import numpy as np
import pytest
import soundfile

from earmark.audio.samples import SAMPLE_RATE
from earmark.audio.source import open_audio
from earmark.settings import NO_AUDIO_LIMITS
from tests.support.media import EXAMPLE_WAVEFORM, encode_media

LIST_CHUNK = b"LIST" + struct.pack("<I", 2012) + b"INFOICMT" + struct.pack("<I", 2000) + b"x" * 2000
ID3V1_TAG = b"TAG" + b"title".ljust(125, b"\0")


@pytest.fixture
def open_bytes(tmp_path):
    def open_content(content):
        (tmp_path / "content").write_bytes(content)
        return open_audio(tmp_path / "content", NO_AUDIO_LIMITS)

    return open_content


@pytest.fixture
def encode_example(tmp_path):
    def encode(container_format, codec, sample_rate=48000, channel_count=1):
        path = tmp_path / "encoded"
        if codec.isupper():
            waveform = EXAMPLE_WAVEFORM[: len(EXAMPLE_WAVEFORM) // 2 * 2]  # so that no chunk has a pad byte
            soundfile.write(path, waveform, SAMPLE_RATE, codec, format=container_format)
        else:
            waveform = np.tile(EXAMPLE_WAVEFORM, (channel_count, 1))
            encode_media(path, waveform, container_format, codec, sample_rate=sample_rate)
        return path.read_bytes()

    return encode


@pytest.mark.parametrize(
    "encodings",
    [
        [("ogg", "libopus"), ("ogg", "libopus")],
        [("ogg", "libopus"), ("ogg", "libopus", 48000, 2)],
        [("OGG", "VORBIS"), ("ogg", "libopus"), ("ogg", "flac", 8000)],
        [("wav", "pcm_s16le"), ("wav", "pcm_alaw", 8000)],
        [("mp3", "libmp3lame"), ("mp3", "libmp3lame")],
        [("mp3", "libmp3lame"), ("mp3", "libmp3lame", 22050, 2)],
        [("adts", "aac"), ("adts", "aac", 16000)],
        [("mpegts", "mp2"), ("mpegts", "mp2")],
        [("webm", "libopus"), ("webm", "libopus")],
        [("flac", "flac"), ("flac", "flac")],
    ],
    ids=str,
)
def test_joined_files_are_read_whole(encode_example, open_bytes, encodings):
    source = open_bytes(b"".join(encode_example(*encoding) for encoding in encodings))
    assert source.warnings == ()
    assert source.sample_count == pytest.approx(len(encodings) * len(EXAMPLE_WAVEFORM), abs=SAMPLE_RATE / 4)


def test_truncated_last_link_gives_warning(encode_example, open_bytes):
    content = encode_example("ogg", "libopus")
    source = open_bytes(encode_example("OGG", "VORBIS") + content[: len(content) // 2])
    assert source.sample_count > 1.3 * len(EXAMPLE_WAVEFORM)
    assert "truncated" in source.warnings[0]


def test_missing_ogg_page_keeps_timeline_with_warning(encode_example, open_bytes):
    pages = encode_example("ogg", "libopus").split(b"OggS")
    del pages[7]
    source = open_bytes(b"OggS".join(pages))
    assert source.sample_count == pytest.approx(len(EXAMPLE_WAVEFORM), abs=SAMPLE_RATE / 10)
    assert source.warnings == ("This file is damaged in 1 region(s), which were read as silence.",)


@pytest.mark.parametrize("declared_bytes", [0, 36_008])
@pytest.mark.parametrize(
    ("file_format", "subtype", "chunk_id", "size_offset", "size_format", "trailer"),
    [
        ("WAV", "PCM_16", b"data", 4, "<I", b""),
        ("WAV", "PCM_U8", b"data", 4, "<I", b""),
        ("WAV", "FLOAT", b"data", 4, "<I", LIST_CHUNK),
        ("WAVEX", "PCM_24", b"data", 4, "<I", ID3V1_TAG),
        ("RF64", "PCM_16", b"ds64", 16, "<Q", b""),
        ("AIFF", "PCM_16", b"SSND", 4, ">I", b""),
        ("CAF", "PCM_16", b"data", 4, ">Q", b""),
    ],
    ids=lambda value: str(value)[:8],
)
def test_understated_data_size_is_ignored(
    encode_example,
    open_bytes,
    file_format,
    subtype,
    chunk_id,
    size_offset,
    size_format,
    trailer,
    declared_bytes,
):
    content = bytearray(encode_example(file_format, subtype))
    expected_hash = open_bytes(content).content_hash
    struct.pack_into(size_format, content, content.index(chunk_id) + size_offset, declared_bytes)
    source = open_bytes(content + trailer)
    assert (source.content_hash, source.warnings) == (expected_hash, ())


@pytest.mark.parametrize(
    ("container_format", "codec", "trailer"),
    [
        ("wav", "pcm_s16le", LIST_CHUNK),
        ("wav", "pcm_s16le", LIST_CHUNK[:-100]),
        ("wav", "pcm_s16le", b"abcd" + struct.pack("<I", 4000) + b"\x7f" * 4000),
        ("wav", "pcm_s16le", bytes(5000)),
        ("wav", "pcm_s16le", ID3V1_TAG),
        ("ogg", "libopus", ID3V1_TAG),
        ("ogg", "libopus", bytes(5000)),
        ("flac", "flac", ID3V1_TAG),
    ],
    ids=lambda value: str(value)[:10],
)
def test_trailing_metadata_is_neither_audio_nor_damage(
    encode_example, open_bytes, container_format, codec, trailer
):
    content = encode_example(container_format, codec)
    expected_hash = open_bytes(content).content_hash
    source = open_bytes(content + trailer)
    assert (source.content_hash, source.warnings) == (expected_hash, ())


def test_vorbis_links_with_different_codebooks_are_decoded_correctly(tmp_path, open_bytes):
    links = []
    for compression_level in (0.1, 0.9):
        soundfile.write(
            tmp_path / "link.ogg", EXAMPLE_WAVEFORM, SAMPLE_RATE, compression_level=compression_level
        )
        links.append((tmp_path / "link.ogg").read_bytes())
    waveform = np.concatenate(list(open_bytes(b"".join(links)).iter_blocks()))
    assert np.corrcoef(waveform, np.tile(EXAMPLE_WAVEFORM, 2))[0, 1] > 0.9
