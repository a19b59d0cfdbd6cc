"""Remote paths, against a small S3 look-alike on this machine."""

import gzip
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from replay.errors import ReplayError
from tests.logs.formats.writers import flags, make_events, uniform_ips, write_log

EVENTS = make_events(50)


class Bucket(BaseHTTPRequestHandler):
    def do_GET(self):
        url, objects = urlsplit(self.path), self.server.objects
        key = unquote(url.path).removeprefix("/bucket").lstrip("/")
        if "list-type" in url.query:
            prefix = parse_qs(url.query).get("prefix", [""])[0]
            entry = "<Contents><Key>{}</Key><Size>{}</Size><LastModified>2024-01-01T00:00:00Z</LastModified></Contents>"
            entries = "".join(entry.format(key, len(data)) for key, data in objects.items() if key.startswith(prefix))
            self.reply(200, f"<ListBucketResult>{entries}</ListBucketResult>".encode())
        elif key not in objects:
            self.reply(404, b"")
        elif span := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", "")):
            size = len(objects[key])
            start = int(span[1]) if span[1] else max(size - int(span[2]), 0)
            end = min(int(span[2]) + 1, size) if span[1] and span[2] else size
            self.reply(206, objects[key][start:end], {"Content-Range": f"bytes {start}-{end - 1}/{size}"})
        else:
            self.reply(200, objects[key])

    do_HEAD = do_GET

    def reply(self, status, body, headers=None):
        self.send_response(status)
        usual = {"Content-Length": len(body), "ETag": '"1"', "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Endpoint and keys are all given, so that nothing looks for credentials anywhere else."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server, pytest.MonkeyPatch.context() as patch:
        server.objects, server.url = {}, f"http://127.0.0.1:{server.server_port}"
        absent = str(tmp_path_factory.mktemp("aws") / "absent")
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        settings = {
            **{"AWS_ENDPOINT_URL": server.url, "AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1"},
            **{"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_EC2_METADATA_DISABLED": "true"},
            **{"AWS_CONFIG_FILE": absent, "AWS_SHARED_CREDENTIALS_FILE": absent, "HOME": absent},
            **{"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"},
        }
        for name, value in settings.items():
            patch.setenv(name, value)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("format", ["parquet", "arrow", "csv", "jsonl", "cb_adf", "dsjson"])
def test_a_remote_file_reads_like_a_local_one(server, tmp_path, format):
    path = write_log(tmp_path, format, EVENTS)
    server.objects[f"log.{format}"] = gzip.compress(path.read_bytes()) if format == "dsjson" else path.read_bytes()
    for root in ("s3://bucket", f"{server.url}/bucket"):
        assert uniform_ips(f"{root}/log.{format}", **flags(format)) == uniform_ips(path, **flags(format))


def test_remote_folders_and_patterns(server, tmp_path):
    data = write_log(tmp_path, "parquet", EVENTS).read_bytes()
    server.objects |= {"days/day=1/0.parquet": data, "days/day=2/0.parquet": data, "days/_SUCCESS": b"done"}
    assert uniform_ips("s3://bucket/days/")[1] == 2 * len(EVENTS)
    assert uniform_ips("s3://bucket/days/*/*.parquet", where="day = 2")[1] == len(EVENTS)


@pytest.mark.parametrize("name", ["absent.parquet", "absent.csv", "absent/*"])
def test_a_missing_object_is_our_own_error(server, name):
    with pytest.raises(ReplayError, match="absent"):
        uniform_ips(f"s3://bucket/{name}")
