import hashlib
import os
import random
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from tensorvision.errors import UserError
from tensorvision.support import downloads
from tensorvision.support.downloads import fetch

BLOCK = 1 << 16
BODY, OTHER = (random.Random(seed).randbytes(12 * BLOCK) for seed in range(2))
MONDAY, TUESDAY = "Mon, 01 Jan 2024 00:00:00 GMT", "Tue, 02 Jan 2024 00:00:00 GMT"
SHA256 = hashlib.sha256(BODY).hexdigest()


class Handler(BaseHTTPRequestHandler):
    """Each answer follows the next entry of the server's `script`: an error's status, or "cut" after one block."""

    def do_GET(self):
        host = self.server
        step = host.script.pop(0) if host.script else None
        if isinstance(step, int):
            return self.send_error(step)
        unchanged = not host.heeds_if_range or self.headers["If-Range"] in (None, host.tag, host.date)
        ranged = self.headers["Range"] and host.heeds_range and unchanged
        start = int(self.headers["Range"][6:-1]) if ranged else 0
        host.starts.append(start)
        self.send_response(206 if ranged else 200)
        self.send_header("Content-Length", str(len(host.body) - start))
        if ranged:
            self.send_header("Content-Range", f"bytes {start}-{len(host.body) - 1}/{len(host.body)}")
        if host.tag:
            self.send_header("ETag", host.tag)
        if host.date and not (ranged and host.heeds_if_range):  # As RFC 9110 advises.
            self.send_header("Last-Modified", host.date)
        self.end_headers()
        return self.wfile.write(host.body[start : start + BLOCK if step else None])

    def log_message(self, *_):
        pass


@pytest.fixture
def host(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(body=BODY, tag='"1"', date=None, heeds_range=True, heeds_if_range=True)
        vars(server).update(script=[], starts=[], waits=[])
        monkeypatch.setattr(downloads, "time", SimpleNamespace(sleep=server.waits.append))
        server.link = f"http://me:SECRET@127.0.0.1:{server.server_port}/SECRET/a.zip?key=SECRET"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def break_off(host, path, sha256=None):
    host.script = ["cut", 403]
    with pytest.raises(UserError, match="HTTP 403") as failure:
        fetch(host.link, path, sha256)
    assert not path.exists()
    return failure.value


def test_files_and_folders_follow_the_umask(host, tmp_path):
    earlier = os.umask(0o027)
    try:
        path = fetch(host.link, tmp_path / "cache/a.zip")
    finally:
        os.umask(earlier)
    assert [each.stat().st_mode & 0o777 for each in (path, path.parent)] == [0o640, 0o750]
    assert os.listdir(path.parent) == ["a.zip"]


def test_retries_back_off_and_go_on_for_as_long_as_they_gain(host, tmp_path):
    host.script = [503, 429, *["cut"] * 10]
    assert fetch(host.link, tmp_path / "a.zip").read_bytes() == BODY
    assert host.starts == [number * BLOCK for number in range(11)]
    assert host.waits == [0.5, 1, *[0.5] * 10]


@pytest.mark.parametrize(("script", "retries"), [([404], 0), ([503] * 99, 3), (["cut"] * 99, 7)])
def test_a_host_that_never_delivers_is_given_up(host, tmp_path, script, retries):
    host.script, host.heeds_range = list(script), False
    with pytest.raises(UserError, match="download failed"):
        fetch(host.link, tmp_path / "a.zip")
    assert len(host.waits) == retries


def test_a_later_run_resumes_with_a_fresh_link_and_no_secret_gets_out(host, tmp_path, caplog):
    caplog.set_level("INFO")
    error = break_off(host, tmp_path / "a.zip")
    assert "SECRET" not in caplog.text + "".join(traceback.format_exception(error))
    assert not any(b"SECRET" in bytes(file) + file.read_bytes() for file in tmp_path.iterdir())
    assert fetch(host.link + "2", tmp_path / "a.zip").read_bytes() == BODY
    assert (host.starts, os.listdir(tmp_path)) == ([0, BLOCK], ["a.zip"])


@pytest.mark.parametrize("manner", [{}, {"heeds_range": False}, {"heeds_if_range": False}])
@pytest.mark.parametrize("tags", [('"1"', '"2"'), (None, None), ('W/"1"', 'W/"1"')])
def test_two_versions_of_a_file_are_never_joined(host, tmp_path, manner, tags):
    vars(host).update(manner, tag=tags[0])
    break_off(host, tmp_path / "a.zip")
    host.body, host.tag = OTHER, tags[1]
    assert fetch(host.link, tmp_path / "a.zip").read_bytes() == OTHER


@pytest.mark.parametrize("tag", [None, 'W/"1"'])
@pytest.mark.parametrize("heeds_if_range", [True, False])
@pytest.mark.parametrize(("body", "date"), [(BODY, MONDAY), (OTHER, TUESDAY)], ids=["same", "changed"])
def test_a_date_allows_resuming_until_it_changes(host, tmp_path, tag, heeds_if_range, body, date):
    vars(host).update(tag=tag, date=MONDAY, heeds_if_range=heeds_if_range)
    break_off(host, tmp_path / "a.zip")
    host.body, host.date = body, date
    assert fetch(host.link, tmp_path / "a.zip").read_bytes() == body
    assert host.starts[-1] == (BLOCK if date == MONDAY else 0)


def test_a_checksum_allows_resuming_without_a_tag_and_mends_a_bad_start(host, tmp_path):
    host.body, host.tag = OTHER, None
    break_off(host, tmp_path / "a.zip", SHA256)
    host.body = BODY
    assert fetch(host.link, tmp_path / "a.zip", SHA256).read_bytes() == BODY
    assert host.starts == [0, BLOCK, 0]


def test_several_at_once_download_it_once(host, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        copies = pool.map(lambda _: fetch(host.link, tmp_path / "a.zip").read_bytes(), range(4))
    assert (set(copies), host.starts) == ({BODY}, [0])
