"""The app under the real `spaces` package in ZeroGPU mode, with a mock of the ZeroGPU device API."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.models.random_checkpoints import write_khmer_checkpoint
from tests.support.server import Server


class DeviceApiHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.request_paths.append(self.path)
        self.send_response(200)
        self.end_headers()


@pytest.fixture
def device_api():
    with HTTPServer(("127.0.0.1", 0), DeviceApiHandler) as server:
        server.request_paths = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_real_spaces_package_serves_rpc_and_keeps_cached_weights(
    device_api, fake_hub, data_directory, tmp_path
):
    checkpoint_directory = write_khmer_checkpoint(
        tmp_path / "khmer", num_hidden_layers=1, intermediate_size=8
    )
    fake_hub.add_directory("nphearum/PsarAI-ASR-mHuBERT", checkpoint_directory)
    cache_directory = tmp_path / ".cache/huggingface/hub"  # `spaces` prunes only this path under HOME
    environment = {
        "SPACES_ZERO_GPU": "true",
        "SPACES_ZERO_DEVICE_API_URL": f"http://127.0.0.1:{device_api.server_port}",
        "ZEROGPU_OFFLOAD_DIR": str(tmp_path / "offload"),
        "HF_HOME": str(tmp_path / "hf"),
        "HOME": str(tmp_path),
        "HF_HUB_CACHE": str(cache_directory),
        "HF_ENDPOINT": fake_hub.url,
    }
    with Server(data_directory, [sys.executable, "app.py"], **environment) as server:
        assert server.call_rpc("review", "get_review_overview")["languages"] == {}
    assert device_api.request_paths == ["/startup-report"]
    (weights_path,) = cache_directory.glob("*/snapshots/*/model.safetensors")
    assert weights_path.exists()
