"""Randomly initialized checkpoints with the shapes and file layouts of the three product models.

`tests/data/gigaam_expected.npz` holds the output of the upstream implementation (salute-developers/GigaAM at
85558932, float32, CPU) for the GigaAM checkpoints on `create_probe_waveform`.
"""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch

SAMPLE_RATE = 16_000
FFT_SAMPLES = 320
MEL_BAND_COUNT = 64
# Size name -> (layer count, hidden size).
GIGAAM_SIZES = {"tiny": (2, 64), "small": (4, 192), "220m": (16, 768), "600m": (24, 1024)}
GIGAAM_CHARACTERS = [*" 'abcdefghijklmnopqrstuvwxyz", *map(chr, range(0x430, 0x450)), *"ёіғқңүұһәө", *".,?!"]
KHMER_CHARACTERS = [
    *"|'abcdefghijklmnopqrstuvwxyzàâçéèêëîïôùûüœ",
    *map(chr, range(0x1780, 0x17EA)),
    *"0123456789",
]


def create_probe_waveform(sample_count: int) -> np.ndarray:
    """Return an amplitude-modulated sweep over seeded noise: the input of the expected outputs."""
    time = np.arange(sample_count) / SAMPLE_RATE
    sweep = np.sin(2 * np.pi * (150 * time + 400 * time**2)) * np.sin(2 * np.pi * 2 * time) ** 2
    noise = np.random.RandomState(sample_count).standard_normal(sample_count)
    return np.asarray(0.3 * sweep + 0.02 * noise, np.float32)


def create_gigaam_checkpoint(size: str) -> dict[str, Any]:
    """Return the dictionary that a published `best.pt` of `size` holds, with seeded weights."""
    arrays = {
        "preprocessor.featurizer.0.spectrogram.window": np.hanning(FFT_SAMPLES + 1)[:-1],
        "preprocessor.featurizer.0.mel_scale.fb": _create_mel_filterbank(),
    }
    for name, shape in _list_gigaam_weight_shapes(*GIGAAM_SIZES[size]).items():
        random = np.random.RandomState(zlib.crc32(name.encode()))
        values = random.uniform(-1, 1, shape).astype(np.float32)
        if len(shape) == 1:
            values = 1 + 0.1 * values
        else:
            # Small residual branches keep a deep stack sensitive to its input.
            ends_residual_branch = name.endswith(("linear2", "linear_out", "pointwise_conv2"))
            values *= (0.3 if ends_residual_branch else 1) * (3 / np.prod(shape[1:])) ** 0.5
        arrays[f"{name}.weight"] = values
        arrays[f"{name}.bias"] = random.uniform(-0.02, 0.02, shape[0])
    revision = "large_ctc" if size == "600m" else "ctc"
    return {
        "model": {name: torch.from_numpy(values).float() for name, values in arrays.items()},
        "vocab": GIGAAM_CHARACTERS,
        "config": {"run_name": f"seeded_{size}", "revision": revision, "punctuated": True},
        "step": 0,
        "stream_epoch": 0,
        "best_wer": 1.0,
    }


def write_gigaam_checkpoint(directory: Path, size: str = "600m") -> Path:
    """Create `directory` with a `best.pt` of `size`, and return the directory."""
    directory.mkdir(exist_ok=True)
    torch.save(create_gigaam_checkpoint(size), directory / "best.pt")
    return directory


def register_gigaam_model(data_directory: Path, size: str) -> str:
    """Add a seeded GigaAM of `size` to the catalog in `data_directory`, for English, and return its name."""
    name = f"seeded-gigaam-{size}"
    data_directory.mkdir(exist_ok=True)
    write_gigaam_checkpoint(data_directory / name, size)
    with (data_directory / "catalogue.toml").open("a") as file:
        file.write(f'[{name}]\nsource = "{name}"\nlanguages = ["en"]\n')
    return name


def write_khmer_checkpoint(directory: Path, blank_id: int = 157, **config_overrides: Any) -> Path:
    """Create `directory` with a HubertForCTC that has group norm and 158 tokens, and return it."""
    import transformers

    tokens = [*KHMER_CHARACTERS[:156], "[UNK]"]
    tokens.insert(blank_id, "[PAD]")
    directory.mkdir(exist_ok=True)
    vocabulary_path = directory / "vocab.json"
    vocabulary_path.write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
    tokenizer = transformers.Wav2Vec2CTCTokenizer(vocabulary_path, unk_token="[UNK]", pad_token="[PAD]")
    feature_extractor = transformers.Wav2Vec2FeatureExtractor(do_normalize=True, return_attention_mask=False)
    transformers.Wav2Vec2Processor(feature_extractor, tokenizer).save_pretrained(directory)
    torch.manual_seed(0)
    config = transformers.HubertConfig(
        vocab_size=158, pad_token_id=blank_id, feat_extract_norm="group", **config_overrides
    )
    transformers.HubertForCTC(config).save_pretrained(directory)
    return directory


def _create_mel_filterbank() -> np.ndarray:
    """Return triangular HTK filters from 0 Hz to the Nyquist frequency, shaped (bins, mel bands)."""
    max_mel = 2595 * np.log10(1 + SAMPLE_RATE / 2 / 700)
    edges = 700 * (10 ** (np.linspace(0, max_mel, MEL_BAND_COUNT + 2) / 2595) - 1)
    bins = np.linspace(0, SAMPLE_RATE / 2, FFT_SAMPLES // 2 + 1)
    filters = [np.interp(bins, edges[band : band + 3], [0, 1, 0]) for band in range(MEL_BAND_COUNT)]
    return np.stack(filters, axis=1)


def _list_gigaam_weight_shapes(layer_count: int, hidden_size: int) -> dict[str, tuple[int, ...]]:
    """Return the weight shape of every module. Each also has a bias, sized as the first dimension."""
    norms = ["norm_feed_forward1", "norm_self_att", "norm_conv", "norm_feed_forward2", "norm_out"]
    layer_shapes = {
        **dict.fromkeys([*norms, "conv.batch_norm"], (hidden_size,)),
        **{f"feed_forward{number}.linear1": (4 * hidden_size, hidden_size) for number in (1, 2)},
        **{f"feed_forward{number}.linear2": (hidden_size, 4 * hidden_size) for number in (1, 2)},
        **{f"self_attn.linear_{name}": (hidden_size, hidden_size) for name in ("q", "k", "v", "out")},
        "conv.pointwise_conv1": (2 * hidden_size, hidden_size, 1),
        "conv.depthwise_conv": (hidden_size, 1, 5),
        "conv.pointwise_conv2": (hidden_size, hidden_size, 1),
    }
    return {
        "encoder.pre_encode.conv.0": (hidden_size, MEL_BAND_COUNT, 5),
        "encoder.pre_encode.conv.2": (hidden_size, hidden_size, 5),
        **{
            f"encoder.layers.{index}.{name}": shape
            for index in range(layer_count)
            for name, shape in layer_shapes.items()
        },
        "head.decoder_layers.0": (len(GIGAAM_CHARACTERS) + 1, hidden_size, 1),
    }
