import io

from annotate.accounts import authenticate_account


def test_accounts_store_only_a_password_hash(run_cli, workspace, monkeypatch, data_directory):
    monkeypatch.setattr("sys.stdin", io.StringIO("pâté à deux\r\n"))
    assert run_cli("users", "add", "ئاوات", "--admin").exit_code == 0
    monkeypatch.setattr("sys.stdin", io.StringIO("short\n"))
    assert run_cli("users", "add", "b").exit_code == 1
    assert run_cli("users", "list").stdout == "ئاوات\tadmin\n"

    assert authenticate_account(workspace, "ئاوات", "pa\u0302te\u0301 à deux")
    assert not authenticate_account(workspace, "ئاوات", "")
    assert not authenticate_account(workspace, "nobody", "")
    assert not any(b"deux" in path.read_bytes() for path in data_directory.glob("earmark.db*"))

    assert run_cli("users", "remove", "ئاوات").exit_code == 0
    assert run_cli("users", "remove", "ئاوات").exit_code == 1
