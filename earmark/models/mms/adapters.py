"""Mapping of language codes to MMS adapter names, such as "fra" and "uzb-script_latin"."""

from collections.abc import Collection

import langcodes
from langcodes.data_dicts import LIKELY_SUBTAGS

# Macrolanguages whose adapter is not the member that CLDR treats as equivalent.
_MEMBER_LANGUAGES = {"ms": "zlm", "no": "nob"}
_SCRIPT_SUFFIXES = {
    "Arab": "-script_arabic",
    "Cyrl": "-script_cyrillic",
    "Deva": "-script_devanagari",
    "Latn": "-script_latin",
}


def list_language_adapters(language: str, adapter_names: Collection[str]) -> list[str]:
    """Return the `adapter_names` for the ISO 639-1 or 639-3 code `language`: one per script or dialect."""
    names_by_code: dict[str, list[str]] = {}
    for name in sorted(adapter_names):
        names_by_code.setdefault(name.partition("-")[0], []).append(name)
    codes = [language, _MEMBER_LANGUAGES.get(language)]
    if langcodes.tag_is_valid(language):
        codes.append(langcodes.Language.get(language, normalize=False).to_alpha3())
        # MMS has "swh", the main member of the macrolanguage Swahili, and not "swa".
        standard_tag = _standardize_code(language)
        codes.extend(code for code in names_by_code if _standardize_code(code) == standard_tag)
    return next((names_by_code[code] for code in codes if code and code in names_by_code), [])


def find_default_adapter(language: str, adapter_names: Collection[str]) -> str | None:
    """Return the only adapter for `language`, or else the one in its usual script, or else None."""
    candidates = list_language_adapters(language, adapter_names)
    if len(candidates) > 1 and (locale := LIKELY_SUBTAGS.get(_standardize_code(language))):
        suffix = _SCRIPT_SUFFIXES.get(langcodes.Language.get(locale).script or "")
        candidates = [name for name in candidates if suffix and name.endswith(suffix)]
    return candidates[0] if len(candidates) == 1 else None


def _standardize_code(code: str) -> str:
    return langcodes.standardize_tag(code, macro=True) if langcodes.tag_is_valid(code) else code
