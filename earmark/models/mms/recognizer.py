"""The MMS recognizer, which loads the adapter of each batch's language."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from transformers import Wav2Vec2CTCTokenizer

from earmark.audio.samples import Waveform
from earmark.errors import ModelError
from earmark.languages.registry import UNDETERMINED_LANGUAGE
from earmark.models.base import CheckpointInfo, InvalidCheckpointError, LoadOptions
from earmark.models.mms.adapters import find_default_adapter, list_language_adapters
from earmark.models.transformers_ctc import TransformersCtcRecognizer
from earmark.utils.files import write_json

_TOKENIZER_SETTINGS = ("bos_token", "eos_token", "unk_token", "pad_token", "word_delimiter_token")


class MmsRecognizer(TransformersCtcRecognizer):
    """Runs a checkpoint with several language adapters. `save` writes a model for the loaded one alone."""

    def __init__(self, checkpoint: CheckpointInfo, options: LoadOptions) -> None:
        """Load the shared encoder. `options.adapter` fixes the adapter, whatever the language."""
        super().__init__(checkpoint, options)
        self.candidate_configs = []  # a converted copy would keep the adapter that it was made with
        self.vocabularies: dict[str, dict[str, int]] = self.tokenizer.vocab  # by adapter name
        self.adapter_name: str | None = None  # None for the English weights that the checkpoint includes
        self._directory = checkpoint.directory
        self._download_file = options.download_file
        self._fixed_adapter_name = options.adapter
        self._default_adapter_names: dict[str, str] = {}  # by language
        if options.adapter:
            self.load_adapter(options.adapter)

    def select_language(self, language: str | None) -> None:
        """Load the adapter of `language`, or raise a ModelError if there is not exactly one."""
        if self._fixed_adapter_name:
            return
        if language is None or language == UNDETERMINED_LANGUAGE:
            raise ModelError("MMS cannot detect the language. Select one.", cli_hint="Pass --language.")
        if language not in self._default_adapter_names:
            self._default_adapter_names[language] = self._require_default_adapter(language)
        self.load_adapter(self._default_adapter_names[language])

    def load_adapter(self, adapter_name: str) -> None:
        """Replace the adapter layers, the head and the tokenizer. After an error they are unchanged."""
        if adapter_name == self.adapter_name:
            return
        if adapter_name not in self.vocabularies:
            raise ModelError(f"MMS has no adapter named {adapter_name!r}. Its vocab.json lists the names.")
        weights = self._read_adapter_weights(adapter_name)
        self.tokenizer = self._create_tokenizer(self.vocabularies[adapter_name])
        for name, tensor in weights.items():
            module_name, _, attribute = name.rpartition(".")
            parameter = torch.nn.Parameter(tensor.to(self.device, torch.float32, copy=True))
            setattr(self.module.get_submodule(module_name), attribute, parameter)
        self.module.config.vocab_size = self.head.out_features = len(self.head.weight)
        self.module.config.pad_token_id = self.tokenizer.pad_token_id
        self.adapter_name = adapter_name

    def _require_default_adapter(self, language: str) -> str:
        if adapter_name := find_default_adapter(language, self.vocabularies):
            return adapter_name
        if candidates := list_language_adapters(language, self.vocabularies):
            raise ModelError(
                f"MMS has several adapters for the language {language!r}: {', '.join(candidates)}. "
                "Name one with the key `adapter` of an entry in catalogue.toml."
            )
        raise ModelError(
            f"MMS has no adapter for the language {language!r}. "
            "Check its ISO 639-3 code, or fine-tune MMS on corrections to create one."
        )

    def _read_adapter_weights(self, adapter_name: str) -> dict[str, torch.Tensor]:
        path = self._directory / f"adapter.{adapter_name}.safetensors"
        if not path.exists() and self._download_file:
            path = self._download_file(path.name)
        try:
            weights = load_file(path)
        except (OSError, SafetensorError) as error:
            raise InvalidCheckpointError(f"The MMS adapter {path} is missing or damaged.") from error
        expected_shapes = {
            name: tuple(parameter.shape)
            for name, parameter in self.module.named_parameters()
            if ".adapter_layer." in name
        }
        class_count = len(weights.get("lm_head.bias", ()))
        expected_shapes["lm_head.weight"] = (class_count, self.head.in_features)
        expected_shapes["lm_head.bias"] = (class_count,)
        if {name: tuple(tensor.shape) for name, tensor in weights.items()} != expected_shapes:
            raise InvalidCheckpointError(f"The MMS adapter {path} does not match the model's layers.")
        return weights

    def _create_tokenizer(self, vocabulary: dict[str, int]) -> Any:
        """Return a tokenizer for one language. `set_target_lang` would keep the last one's added tokens."""
        settings = {name: str(getattr(self.tokenizer, name)) for name in _TOKENIZER_SETTINGS}
        with TemporaryDirectory() as directory:  # the constructor reads only files
            path = Path(directory, "vocab.json")
            write_json(path, vocabulary)
            return Wav2Vec2CTCTokenizer(path, do_lower_case=self.tokenizer.do_lower_case, **settings)

    def _compute_batch_log_probs(self, clips: Sequence[Waveform]) -> list[torch.Tensor]:
        if self.adapter_name is None:
            raise ModelError("MMS has no adapter loaded. Call select_language first.")
        return super()._compute_batch_log_probs(clips)
