"""Small dataset directories for training tests, cut from the bundled example."""

import soundfile

from earmark.audio.samples import SAMPLE_RATE
from tests.support.factories import write_manifest
from tests.support.media import EXAMPLE_WAVEFORM

TINY_CTC_CONFIG = {"num_hidden_layers": 1, "hidden_size": 48, "intermediate_size": 64, "conv_dim": (16,) * 7}


def write_dataset(directory, **splits):
    """Write a manifest per keyword, such as `train=["one", {"text": "two", "duration": 2}]`."""
    directory.mkdir(exist_ok=True)
    for split_index, (split, items) in enumerate(splits.items()):
        rows = []
        for index, item in enumerate(items):
            row = item if isinstance(item, dict) else {"text": item}
            name, start = f"{split}{index}.flac", 8000 + 997 * index + split_index
            sample_count = int(row.get("duration", 1) * SAMPLE_RATE)
            soundfile.write(directory / name, EXAMPLE_WAVEFORM[start : start + sample_count], SAMPLE_RATE)
            rows.append({"audio_filepath": name, "language": "en"} | row)
        write_manifest(directory / f"{split}.jsonl", rows)
    return directory
