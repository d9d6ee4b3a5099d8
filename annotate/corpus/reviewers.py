"""The identity of a reviewer."""

import unicodedata


def normalize_reviewer_name(name: str) -> str:
    """Fold the case, spacing and Unicode form of `name`, so that "Ann" and " ann" are one reviewer.

    Databases store the result in Segment.corrected_by, so it must not change.
    """
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
