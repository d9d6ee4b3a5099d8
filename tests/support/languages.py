"""Language definition files for tests."""

from pathlib import Path


def write_language_file(directory: Path, code: str, text: str) -> Path:
    """Write `text` as the definition of `code` in the data, dataset or model `directory`."""
    path = directory / "languages" / f"{code}.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path
