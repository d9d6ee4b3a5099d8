"""Startup hooks for a subprocess that runs as a Space: report external connections, and disable reloading."""

import sys
from types import SimpleNamespace

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", b"127.0.0.1")


def _report_external_connection(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect":
        host = arguments[1][0]
    else:
        return
    if host not in LOOPBACK_HOSTS:
        print(f"OUTSIDE REQUEST to {host}", file=sys.stderr, flush=True)


sys.addaudithook(_report_external_connection)

# On a Space, Gradio starts the platform's code reloader, which listens on a fixed port.
sys.modules["spaces.reloading"] = SimpleNamespace(start_reload_server=lambda **_: None)
