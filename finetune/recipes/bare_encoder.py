"""Giving a pretrained speech encoder, such as mHuBERT-147 or XLS-R, a vocabulary and a CTC head."""

from collections.abc import Sequence
from pathlib import Path

import transformers

from earmark.errors import EarmarkError
from earmark.languages.normalization import PUNCTUATION
from earmark.models.transformers_loader import LOCAL_CODE_ONLY
from earmark.utils.files import write_json
from finetune.dataset import Utterance
from finetune.recipes.vocabulary import MIN_CHARACTER_ROWS, find_new_characters

BLANK_TOKEN, UNKNOWN_TOKEN, WORD_DELIMITER = "<pad>", "<unk>", "|"


def write_ctc_checkpoint(encoder_directory: Path, utterances: Sequence[Utterance], directory: Path) -> None:
    """Write the encoder to `directory` with a random head for the lowercase text of `utterances`."""
    texts = [utterance.entry.text or "" for utterance in utterances]
    marks = [mark for mark in f"'{PUNCTUATION}" if sum(mark in text for text in texts) >= MIN_CHARACTER_ROWS]
    letters = find_new_characters(utterances, [" ", *marks]).characters
    if not letters:
        raise EarmarkError("The corrections have no letters from which to build a vocabulary.")
    tokens = [BLANK_TOKEN, UNKNOWN_TOKEN, WORD_DELIMITER, *marks, *letters]
    directory.mkdir(parents=True, exist_ok=True)
    write_json(directory / "vocab.json", {token: index for index, token in enumerate(tokens)})
    tokenizer = transformers.Wav2Vec2CTCTokenizer(
        directory / "vocab.json",
        bos_token=None,
        eos_token=None,
        unk_token=UNKNOWN_TOKEN,
        pad_token=BLANK_TOKEN,
    )
    module = transformers.AutoModelForCTC.from_pretrained(
        encoder_directory, vocab_size=len(tokens), pad_token_id=0, use_kernels=False, **LOCAL_CODE_ONLY
    )
    if (embedding := getattr(module.base_model, "masked_spec_embed", None)) is not None:
        # transformers leaves it uninitialized if the checkpoint lacks it.
        embedding.data.nan_to_num_(0, 0, 0).clamp_(-10, 10)
    if (encoder_directory / "preprocessor_config.json").exists() or (
        encoder_directory / "processor_config.json"
    ).exists():
        feature_extractor = transformers.AutoFeatureExtractor.from_pretrained(
            encoder_directory, **LOCAL_CODE_ONLY
        )
    else:
        feature_extractor = transformers.Wav2Vec2FeatureExtractor()
    for component in (module, feature_extractor, tokenizer):
        component.save_pretrained(directory)
