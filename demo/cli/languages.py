"""The `languages` command."""

import typer

from earmark.utils.console import print_message, print_result


def list_languages_command() -> None:
    """List the languages, and check the definitions in the data directory's languages/CODE.toml."""
    from demo.cli.formatting import format_table
    from earmark.languages.definitions import LanguageRegistry
    from earmark.settings import Settings

    settings = Settings()
    registry = LanguageRegistry([settings.home])
    rows = [
        [
            code,
            language.name,
            "rtl" if language.is_right_to_left else "ltr",
            "WER" if language.has_word_spaces else "CER",
            language.extra_letters,
        ]
        for code, language in registry.list_languages().items()
    ]
    print_result(format_table(["code", "name", "direction", "metric", "letters"], rows))
    print_message(f"Definitions are read from {settings.data_directory.languages_directory}.")
    errors = registry.list_errors()
    for error in errors:
        print_message(error)
    if errors:
        raise typer.Exit(1)
