"""A mock, on loopback, of the Hub's Jobs API and of the runs' buckets. It executes each Job's command."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import uuid
from contextlib import suppress
from pathlib import Path
from typing import override
from urllib.parse import parse_qsl, unquote, urlsplit

from huggingface_hub import HfApi

from tests.support.mocks.fake_space import SPACE_TOKEN, FakeSpaceHandler, FakeSpaceHub

ACCOUNT = "owner"
OTHER_ACCOUNT_TOKEN = "hf_" + 30 * "o"
TIMESTAMP = "2027-01-01T00:00:00.000Z"
_ACCOUNTS = {f"Bearer {SPACE_TOKEN}": ACCOUNT, f"Bearer {OTHER_ACCOUNT_TOKEN}": "other"}
_RUN_BUCKET_PATTERN = re.compile(rf"(?:/api)?/buckets/({ACCOUNT}/earmark-run-[^/]+)(.*)")
_JOB_PATTERN = re.compile(rf"/api/jobs/{ACCOUNT}(?:/(\w+))?(?:/(\w+))?")


def _describe_hardware(name, pretty_name, micro_usd_per_minute, gpu_count=0, memory_gb=0):
    gpu = {"type": "gpu", "model": name, "quantity": str(gpu_count), "vram": f"{memory_gb} GB"}
    return {
        "name": name,
        "prettyName": pretty_name,
        "cpu": "8 vCPU",
        "ram": "30 GB",
        "accelerator": gpu | {"manufacturer": "Nvidia"} if gpu_count else None,
        "unitCostMicroUSD": micro_usd_per_minute,
        "unitCostUSD": micro_usd_per_minute / 1e6,
        "unitLabel": "minute",
    }


class FakeJob:
    """A submitted Job. It stays in the scheduling stage until `execute` is called."""

    def __init__(self, hub, spec):
        self.id = uuid.uuid4().hex
        self.spec = spec
        self.status = {"stage": "SCHEDULING"}
        self.directory = hub.directory / "jobs" / self.id
        self.directory.mkdir(parents=True)
        self.log_path = self.directory / "log.txt"
        self.log_path.touch()
        self._hub = hub
        self._process = None

    def start_process(self):
        """Start the command in an empty directory, with only the Job's own variables and secrets."""
        mount_paths = {volume["mountPath"]: self._mount_volume(volume) for volume in self.spec["volumes"]}
        environment = {
            "PATH": os.pathsep.join([str(self._hub.bin_directory), os.defpath]),
            "HOME": str(self.directory),
            "HF_ENDPOINT": self._hub.url,
            "OMP_NUM_THREADS": "1",
            **self.spec["environment"],
            **self.spec["secrets"],
        }
        with self.log_path.open("wb") as log_file:
            self._process = subprocess.Popen(
                [mount_paths.get(argument, argument) for argument in self.spec["command"]],
                cwd=self.directory,
                env=environment,
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,
            )
        self.status = {"stage": "RUNNING"}
        threading.Thread(target=self._wait_for_exit, daemon=True).start()

    def finish_with_stage(self, stage, message=None):
        """Move an unfinished Job to the terminal `stage`, and kill its processes."""
        if self.status["stage"] not in ("SCHEDULING", "RUNNING"):
            return
        self.status = {"stage": stage, "message": message}
        if self._process and self._process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def build_status_body(self):
        owner = {"id": "1", "name": ACCOUNT, "type": "user"}
        fields = {"id": self.id, "owner": owner, "status": self.status, "startedAt": TIMESTAMP}
        return fields | {"labels": self.spec["labels"]}

    def _mount_volume(self, volume):
        mount_directory = self.directory / "mount"
        api = HfApi(endpoint=self._hub.url, token=SPACE_TOKEN)
        files = api.list_bucket_tree(volume["source"], volume["path"], recursive=True)
        downloads = [(file, mount_directory / Path(file.path).relative_to(volume["path"])) for file in files]
        api.download_bucket_files(volume["source"], downloads)
        return str(mount_directory)

    def _wait_for_exit(self):
        if exit_code := self._process.wait():
            self.finish_with_stage("ERROR", f"Job failed with exit code: {exit_code}")
        else:
            self.finish_with_stage("COMPLETED")


class FakeJobsHub(FakeSpaceHub):
    """Also serves Jobs, and any number of buckets for them, to the account of SPACE_TOKEN."""

    def __init__(self, directory):
        super().__init__(directory)
        self.RequestHandlerClass = _FakeJobsHandler
        self.jobs = []
        self.run_buckets = {}  # name -> {path: file}
        self.hardware = [
            _describe_hardware("cpu-basic", "CPU Basic", 167),
            _describe_hardware("a100-large", "Nvidia A100", 41_667, gpu_count=1, memory_gb=80),
            _describe_hardware("l4x4", "4x Nvidia L4", 63_333, gpu_count=4, memory_gb=96),
            _describe_hardware("l4x1", "Nvidia L4", 13_333, gpu_count=1, memory_gb=24),
            _describe_hardware("t4-small", "Nvidia T4", 6_667, gpu_count=1, memory_gb=16),
        ]
        self.rejections = {}  # pattern of "METHOD path" -> (status, message)
        self.loses_submission_response = False
        self.model_upload_gate = threading.Event()  # a Job's model upload waits while this is clear
        self.model_upload_gate.set()
        self.bin_directory = directory / "bin"
        self.bin_directory.mkdir(parents=True)
        self.add_program("python3", f'exec {shlex.quote(sys.executable)} "$@"')
        self.add_program(
            "uv", f'exec python3 {shlex.quote(str(Path(__file__).with_name("fake_uv.py")))} "$@"'
        )

    def add_program(self, name, script):
        """Put the shell `script` on the Jobs' PATH."""
        path = self.bin_directory / name
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    @override
    def server_close(self):
        self.model_upload_gate.set()
        for job in self.jobs:
            job.finish_with_stage("CANCELED")
        self.shutdown()
        super().server_close()


class _FakeJobsHandler(FakeSpaceHandler):
    @override
    def do_GET(self):
        self._route_request(super().do_GET)

    @override
    def do_POST(self):
        self._route_request(super().do_POST)

    def do_DELETE(self):  # noqa: N802 - http.server dispatches by this name
        self._route_request(lambda: self._send_error(404, "Not found"))

    def _route_request(self, handle_other_request):
        path = unquote(urlsplit(self.path).path)
        account = _ACCOUNTS.get(self.headers["Authorization"])
        if path == "/api/whoami-v2" and account:
            return self.send_json({"name": account, "auth": {"type": "access_token"}})
        if path == "/api/jobs/hardware":
            return self.send_json(self.server.hardware)
        bucket_match, job_match = _RUN_BUCKET_PATTERN.fullmatch(path), _JOB_PATTERN.fullmatch(path)
        if not bucket_match and not job_match:
            return handle_other_request()
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        for pattern, rejection in self.server.rejections.copy().items():
            if re.search(pattern, f"{self.command} {path}"):
                return self._send_error(*rejection)
        if account != ACCOUNT:
            return self._send_error(404, "Not found")
        if bucket_match:
            return self._handle_run_bucket(*bucket_match.groups(), body)
        return self._handle_job(*job_match.groups(), body)

    def _send_error(self, status, message):
        body = json.dumps({"error": message}).encode()
        self.send_headers(status, {"Content-Length": len(body), "Content-Type": "application/json"})
        self.wfile.write(body)

    def _handle_job(self, job_id, action, body):
        hub = self.server
        if not job_id and self.command == "POST":
            hub.jobs.append(FakeJob(hub, json.loads(body)))
            if hub.loses_submission_response:
                return self._send_error(504, "Gateway timeout")
            return self.send_json(hub.jobs[-1].build_status_body())
        if not job_id:
            key, _, value = dict(parse_qsl(urlsplit(self.path).query))["label"].partition("=")
            return self.send_json(
                [job.build_status_body() for job in hub.jobs if job.spec["labels"][key] == value]
            )
        job = next((job for job in hub.jobs if job.id == job_id), None)
        if job is None:
            return self._send_error(404, "Job not found")
        if action == "logs":
            events = [
                f"data: {json.dumps({'data': line})}\n\n" for line in job.log_path.read_text().splitlines()
            ]
            content = "".join(events).encode()
            self.send_headers(200, {"Content-Length": len(content)})
            return self.wfile.write(content)
        if action == "cancel":
            job.finish_with_stage("CANCELED")
        return self.send_json(job.build_status_body())

    def _handle_run_bucket(self, name, route, body):
        hub = self.server
        if not route and self.command == "POST":
            hub.run_buckets.setdefault(name, {})
            hub.repository_privacy.setdefault(name, json.loads(body).get("visibility") == "private")
            return self.send_json({"url": f"{hub.url}/buckets/{name}"})
        if name not in hub.run_buckets:
            return self._send_error(404, "Bucket not found")
        if self.command == "DELETE":
            del hub.run_buckets[name]
            return self.send_json({})
        if route == "/batch":
            if b"output/model/" in body:
                hub.model_upload_gate.wait()
            self.apply_operations(hub.run_buckets[name], map(json.loads, body.splitlines()))
        return self.send_bucket_response(name, hub.run_buckets[name], route)
