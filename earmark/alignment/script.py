"""Splitting an untimed transcript into speakers, sentences and words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import regex

from earmark.alignment.alphabet import Alphabet
from earmark.formats.captions import MIN_LABELED_FRACTION, split_speaker_label

MIN_SENTENCE_TOKENS = 8  # a shorter one continues into the next of its paragraph: it is too short to verify

# With the direction mark that may precede it in an exported document.
_TIMESTAMP_PATTERN = regex.compile(r"^\p{Cf}*(?:[\[(]\d{1,2}(?::\d\d){1,2}(?:[.,]\d+)?[\])]\s*)?")
_SENTENCE_END_PATTERN = regex.compile(r"[\p{Sentence_Terminal}…។៕][\p{Pe}\p{Pf}\"']*\s*$")
_ABBREVIATION_PATTERN = regex.compile(r"\W*(?:\p{Lu}\p{Ll}{0,2}|(?:\p{L}\.)+\p{L})\.\s*")
_OPENING_MARKS_PATTERN = regex.compile(r"[\p{Ps}\p{Pi}¿¡]+\s*|[-–—]\s*")
_KHMER_COLON = "\u17d6"


@dataclass(frozen=True)
class ScriptWord:
    """A word, or a syllable in a language without word spaces, with its punctuation and trailing space."""

    text: str
    token_ids: list[int]  # never empty
    speaker: str | None
    starts_sentence: bool


def parse_script(script: str, alphabet: Alphabet) -> list[ScriptWord]:
    """Split `script` into words, whose texts concatenate to all of it except speaker labels and timestamps.

    The result is empty if `script` has nothing to pronounce.
    """
    words: list[ScriptWord] = []
    prefix = ""  # unspoken text, such as a quotation mark, that waits for the next word
    for speaker, paragraph in _iter_paragraphs(script):
        is_paragraph_start = True
        sentence_token_count = 0
        for text in alphabet.language.split_display_tokens(paragraph + " "):
            token_ids = alphabet.encode_text(text)
            if not token_ids:
                if is_paragraph_start or prefix or _OPENING_MARKS_PATTERN.fullmatch(text):
                    prefix += text
                else:
                    words[-1] = replace(words[-1], text=words[-1].text + text)
                continue
            starts_sentence = is_paragraph_start or (
                sentence_token_count >= MIN_SENTENCE_TOKENS and _ends_sentence(words[-1].text)
            )
            if starts_sentence:
                sentence_token_count = 0
            words.append(ScriptWord(prefix + text, token_ids, speaker, starts_sentence))
            sentence_token_count += len(token_ids)
            prefix = ""
            is_paragraph_start = False
    if words:
        words[-1] = replace(words[-1], text=words[-1].text + prefix)
    return words


def _ends_sentence(word_text: str) -> bool:
    return bool(_SENTENCE_END_PATTERN.search(word_text)) and not _ABBREVIATION_PATTERN.fullmatch(word_text)


def _iter_paragraphs(script: str) -> Iterator[tuple[str | None, str]]:
    """Yield each paragraph with its speaker. A label applies until the next, and wrapped lines are joined."""
    lines = [_TIMESTAMP_PATTERN.sub("", " ".join(line.split())) for line in script.splitlines()]
    names = _find_speaker_names([line for line in lines if line])
    # In a transcript without punctuation, only line breaks separate sentences.
    is_punctuated = any(_SENTENCE_END_PATTERN.search(line) for line in lines)
    speaker = None
    parts: list[str] = []
    for line in lines:
        label, text = _split_label(line)
        if label not in names:
            label, text = split_speaker_label(line, allow_names=False)
        text = _TIMESTAMP_PATTERN.sub("", text)
        is_wrapped = is_punctuated and not label and text[:1].islower()
        if parts and not is_wrapped:
            yield speaker, " ".join(parts)
            parts = []
        speaker = label or speaker
        if text:
            parts.append(text)
    if parts:
        yield speaker, " ".join(parts)


def _split_label(line: str) -> tuple[str | None, str]:
    name, colon, text = line.partition(_KHMER_COLON)
    if colon and split_speaker_label(f"{name}:", allow_names=True) == (name.strip(), ""):
        return name.strip(), text.strip()
    return split_speaker_label(line, allow_names=True)


def _find_speaker_names(lines: Sequence[str]) -> set[str]:
    """Return the labels that recur, or all of them if most lines have one. Other colons are punctuation."""
    labels = (_split_label(line)[0] for line in lines)
    counts = Counter(label for label in labels if label and not any(map(str.islower, label.split())))
    if counts.total() >= max(2, MIN_LABELED_FRACTION * len(lines)):
        return set(counts)
    return {name for name, count in counts.items() if count > 1}
