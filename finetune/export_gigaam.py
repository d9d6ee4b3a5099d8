"""`python -m finetune.export_gigaam`: convert a GigaAM fine-tune to the Uzbek repository's `best.pt`."""

import argparse
import json
import math
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file

from earmark.errors import EarmarkError, ModelError

# Upstream's name for each architecture, which its loader reads instead of the tensor shapes.
LARGE_REVISION = "large_ctc"
BASE_REVISION = "ctc"
LARGE_HIDDEN_SIZE = 1024
HEAD_WEIGHT_NAME = "head.decoder_layers.0.weight"  # shaped (classes, hidden size, 1)
PUNCTUATION_CHARACTERS = frozenset(".,?!")


def export_gigaam_checkpoint(model_directory: Path, output_path: Path) -> None:
    """Write the fine-tune in `model_directory` to `output_path`, which must not exist."""
    config = json.loads((model_directory / "config.json").read_bytes())
    if config.get("model_type") != "gigaam" or "vocabulary" not in config:
        raise ModelError(f"{model_directory} is not a GigaAM model that Earmark fine-tuned.")
    state_dict = load_file(model_directory / "model.safetensors")
    is_large = state_dict[HEAD_WEIGHT_NAME].shape[1] == LARGE_HIDDEN_SIZE
    checkpoint = {
        "model": state_dict,
        "vocab": config["vocabulary"],
        "config": {
            "run_name": model_directory.resolve().name,
            "revision": LARGE_REVISION if is_large else BASE_REVISION,
            "punctuated": PUNCTUATION_CHARACTERS.issubset(config["vocabulary"]),
        },
        # The state of that repository's trainer, before its first step and first validation.
        "step": 0,
        "stream_epoch": 0,
        "best_wer": math.inf,
    }
    output_path.parent.mkdir(parents=True, exist_ok=True)
    with output_path.open("xb") as file:
        torch.save(checkpoint, file)


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description="Convert a GigaAM fine-tune to a best.pt.")
    parser.add_argument("model_directory", type=Path)
    parser.add_argument("output_path", type=Path)
    arguments = parser.parse_args()
    try:
        export_gigaam_checkpoint(arguments.model_directory, arguments.output_path)
    except (EarmarkError, OSError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
