"""Whisper checkpoints whose tokenizer has been extended."""

import pytest
import soundfile
import torch
import transformers

import earmark
from earmark.audio.samples import SAMPLE_RATE
from earmark.models.base import InferenceConfig
from tests.support.media import EXAMPLE_WAVEFORM
from tests.support.models.checkpoints import download_model

pytestmark = [pytest.mark.training, pytest.mark.network]

CLIP = EXAMPLE_WAVEFORM[:64_000]


def write_extended_whisper(directory, tokens, special_tokens=(), replaced_text=None):
    """Save whisper-tiny with more tokens. The first takes the place of the token for `replaced_text`."""
    base_directory = download_model("whisper-tiny")
    processor = transformers.WhisperProcessor.from_pretrained(base_directory)
    module = transformers.WhisperForConditionalGeneration.from_pretrained(base_directory)
    tokenizer = processor.tokenizer
    tokenizer.add_tokens(list(tokens))
    tokenizer.add_tokens(list(special_tokens), special_tokens=True)
    torch.manual_seed(0)
    embeddings = module.resize_token_embeddings(len(tokenizer)).weight.data
    if replaced_text:
        (replaced_id,) = tokenizer.encode(replaced_text, add_special_tokens=False)
        embeddings[tokenizer.convert_tokens_to_ids(tokens[0])] = embeddings[replaced_id]
        module.generation_config.suppress_tokens.append(replaced_id)
    module.save_pretrained(directory)
    processor.save_pretrained(directory)
    return directory


def transcribe_clip(model, clip, language="en"):
    return earmark.load_model(model).transcribe([clip], InferenceConfig(), language)[0]


# The byte-level decoder would take the letters of the second for bytes.
@pytest.mark.parametrize("token", [" ŋɔ", " éñà"])
def test_added_token_is_emitted_as_separate_word(tmp_path, token):
    expected = transcribe_clip("whisper-tiny", CLIP).text.replace(" made", token)
    write_extended_whisper(tmp_path, [token], replaced_text=" made")
    hypothesis = transcribe_clip(tmp_path, CLIP)
    assert hypothesis.text == expected
    assert token.strip() in [word.text for word in hypothesis.words]


def test_added_language_token_is_prompted_and_never_emitted(tmp_path):
    write_extended_whisper(tmp_path, ["ڕ"], ["<|ckb|>", "<|speaker|>"])
    recognizer = earmark.load_model(tmp_path).recognizer
    assert recognizer.select_language_token("ckb") == "ckb"
    assert recognizer.tokenizer.convert_ids_to_tokens(recognizer.added_token_ids) == ["ڕ"]
    assert earmark.load_model("whisper-tiny").recognizer.added_token_ids == []


def test_finetune_learns_untrained_added_tokens(create_dataset, run_finetune, tmp_path):
    base_directory = write_extended_whisper(tmp_path / "base", ["ŋ", "ɔ"])
    dataset = create_dataset(train=["aŋa bɔ"])
    run_finetune(dataset, base_directory, "--epochs", 25, "--no-augment")
    clip, _ = soundfile.read(dataset / "train0.flac", dtype="float32")
    recognizer = earmark.load_model(tmp_path / "out").recognizer
    label = recognizer.tokenizer.encode(" aŋa bɔ", add_special_tokens=False)
    assert set(recognizer.added_token_ids) < set(label)
    assert transcribe_clip(tmp_path / "out", clip).text.lower().strip(".") == "aŋa bɔ"
    module = transformers.WhisperForConditionalGeneration.from_pretrained(tmp_path / "out")
    features = recognizer.feature_extractor(clip, sampling_rate=SAMPLE_RATE, return_tensors="pt")
    token_ids = torch.tensor([recognizer.build_prompt("en") + label])
    predicted_ids = module(**features, decoder_input_ids=token_ids).logits[0].argmax(dim=-1).tolist()
    assert set(recognizer.added_token_ids) < set(predicted_ids)
