import subprocess
import sys

from tests.support.factories import write_clip_dataset
from tests.support.server import REPOSITORY_ROOT, Server, find_free_port


def test_second_server_is_refused_until_first_is_killed(data_directory, tmp_path, run_cli):
    with Server(data_directory) as server:
        visitor_file = data_directory / "visits/visitor/upload.wav"
        visitor_file.parent.mkdir(parents=True)
        visitor_file.touch()
        command = [sys.executable, "-m", "demo", "serve", f"--port={find_free_port()}"]
        result = subprocess.run(
            command, cwd=REPOSITORY_ROOT, capture_output=True, text=True, timeout=120, check=False
        )
        assert result.returncode == 1
        assert f"already running on {data_directory}" in result.stderr
        assert visitor_file.exists()

        manifest_path = write_clip_dataset(tmp_path / "clips", ["one"], language="en")
        assert run_cli("import", manifest_path, "--reviewed").exit_code == 0
        assert run_cli("export", tmp_path / "export").exit_code == 0
        assert run_cli("backup", tmp_path / "backup").exit_code == 0

        server.kill()
        server.start()
        assert len(server.call_rpc("library", "list_recordings")["recordings"]) == 1
