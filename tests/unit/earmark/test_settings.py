"""Reading settings from the environment."""

import pytest

from earmark.errors import EarmarkError
from earmark.settings import AudioLimits, Settings


def test_settings_read_environment(monkeypatch, tmp_path):
    environment = {
        "EARMARK_HOME": str(tmp_path / "x" / ".." / "home"),
        "EARMARK_MAX_GB": "0.5",
        "EARMARK_MAX_HOURS": "",
        "EARMARK_ADMINS": "First-User, second_user third",
        "SPACES_ZERO_GPU": "t",
        "SPACE_ID": "owner/space",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    settings = Settings()
    assert settings.data_directory.database_path == tmp_path.resolve() / "home" / "earmark.db"
    assert settings.audio_limits == AudioLimits(max_file_bytes=500_000_000, max_hours=8)
    assert settings.admins == {"first-user", "second_user", "third"}
    assert settings.zero_gpu
    assert settings.is_space


def test_keyword_arguments_override_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("EARMARK_HOME", str(tmp_path / "environment"))
    monkeypatch.setenv("SPACES_ZERO_GPU", "true")
    settings = Settings(home=tmp_path / "argument", zero_gpu=False)
    assert settings.home.name == "argument"
    assert not settings.zero_gpu


@pytest.mark.parametrize("variable", ["EARMARK_MAX_GB", "EARMARK_MAX_HOURS", "EARMARK_MEMORY_GB"])
@pytest.mark.parametrize("value", ["2 GB", "-1", "nan"])
def test_invalid_limit_error_names_variable_and_value(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(EarmarkError, match=f"{variable} must be a number.*'{value}'"):
        Settings()


def test_data_directory_is_owner_only(tmp_path):
    Settings(home=tmp_path / "data").data_directory.create_root()
    assert (tmp_path / "data").stat().st_mode & 0o777 == 0o700
