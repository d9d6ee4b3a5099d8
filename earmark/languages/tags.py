"""Annotation tags, such as [noise] and <unk>, which describe the audio and are not spoken."""

from functools import lru_cache

import regex

_UNINTELLIGIBLE_WORDS = (
    r"unk|unknown|oov|inaudible|unintelligible|indistinct|indiscernible|incomprehensible|unclear|garbled"
    r"|spn|spoken[ _-]noise|cross[ _-]?talk|overlap(?:ping)?|foreign|x{2,}|\?{2,}"
)
_EVENT_WORDS = (
    r"noises?|music|applause|laugh(?:s|ter|ing)?|chuckl(?:es?|ing)|cough(?:s|ing)?|sigh(?:s|ing)?|sneez(?:es?|ing)"
    r"|breath(?:s|es|ing)?|silence|sil|pause|static|clears throat|lip ?smack"
)
_QUALIFIER_WORDS = r"background|audience|long|short|loud|soft|speech|speaking|language|voices?|words?"
# Parentheses and asterisks also enclose spoken words, so only these names make them a tag.
_KNOWN_NAME = (
    rf" ?(?:(?:{_QUALIFIER_WORDS}) )?(?:{_UNINTELLIGIBLE_WORDS}|{_EVENT_WORDS})"
    rf"(?: (?:{_QUALIFIER_WORDS}))?(?:,? [\d:.]{{1,12}})? ?"
)
# Up to four words in any language. IPA letters mark a phonetic transcription, which is speech.
_NAME_WORD = r"[^\s\[\]<>{}［］\u0250-\u02ba\u02bd-\u02ff]{1,30}"
_ANY_NAME = rf"{_NAME_WORD}(?: {_NAME_WORD}){{0,3}}"
_STANDARD_TAG = (
    rf"[\[［] ?{_ANY_NAME} ?[\]］]|<(?=/?\p{{L}}){_ANY_NAME}>|\{{{_ANY_NAME}\}}"
    rf"|\(\( ?\)\)|(?i:\(\({_KNOWN_NAME}\)\)|\({_KNOWN_NAME}\)|\*{_KNOWN_NAME}\*|\+\+{_KNOWN_NAME}\+\+)"
)
_UNINTELLIGIBLE_PATTERN = regex.compile(
    rf"(?i)(?<!\p{{L}})(?:{_UNINTELLIGIBLE_WORDS})(?!\p{{L}})|^\(\( ?\)\)$|^\[\?\]$"
)
_TRAILING_PUNCTUATION_PATTERN = regex.compile(r"[.,?!;:،؛؟]+(?!\S)")


@lru_cache(100)
def compile_tag_pattern(extra_tags: tuple[str, ...]) -> regex.Pattern[str]:
    """Compile the pattern of the standard tags and the literal `extra_tags`, which ignore case."""
    patterns = []
    for tag in sorted(extra_tags, key=len, reverse=True):
        # A tag without brackets, such as xxx, must not match within a word.
        start = r"(?<!\w)" if tag[0].isalnum() else ""
        end = r"(?!\w)" if tag[-1].isalnum() else ""
        patterns.append(f"(?i:{start}{regex.escape(tag)}{end})")
    return regex.compile("|".join([*patterns, _STANDARD_TAG]))


def remove_tags(text: str, extra_tags: tuple[str, ...], separator: str) -> str:
    """Replace each tag in `text` with `separator`, leaving no detached or doubled punctuation."""
    first_part, *other_parts = compile_tag_pattern(extra_tags).split(text)
    parts = [first_part]
    for part in other_parts:
        punctuation = _TRAILING_PUNCTUATION_PATTERN.match(part)
        if punctuation is None:
            parts.append(separator + part)
            continue
        while parts and not parts[-1].strip():
            parts.pop()
        if parts and not _TRAILING_PUNCTUATION_PATTERN.match(parts[-1].rstrip()[-1]):
            parts[-1] = parts[-1].rstrip() + punctuation[0]
        parts.append(part[punctuation.end() :])
    return "".join(parts)


def find_unintelligible_tag(text: str, extra_tags: tuple[str, ...]) -> str | None:
    """Return the first tag in `text` that stands for untranscribed speech, as all of `extra_tags` do."""
    lowercase_tags = {tag.lower() for tag in extra_tags}
    for tag in compile_tag_pattern(extra_tags).findall(text):
        if tag.lower() in lowercase_tags or _UNINTELLIGIBLE_PATTERN.search(tag):
            return str(tag)
    return None
