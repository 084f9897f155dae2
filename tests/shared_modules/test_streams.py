"""Addresses: TLS, HLS, and which frames a live source loses."""

import itertools
import shutil
import subprocess
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from media_files import make_video, noise, serving, serving_folder

from tensorvision.errors import UserError
from tensorvision.support import live
from tensorvision.support.batch_detection import Finding, run_jobs
from tensorvision.support.detection_jobs import plan_jobs
from tensorvision.support.video import open_stream

FRAMES = 75


def openssl(*arguments):
    if not shutil.which("openssl"):
        pytest.skip("needs the openssl command")
    subprocess.run(["openssl", *map(str, arguments)], check=True, capture_output=True)


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """Self-signed ones by host name, each in one file with its key."""
    files = {host: tmp_path_factory.mktemp("tls") / "both.pem" for host in ("localhost", "other.invalid")}
    for host, file in files.items():
        key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", file)
        openssl(
            "req",
            "-x509",
            *key,
            "-out",
            file,
            "-subj",
            f"/CN={host}",
            "-addext",
            f"subjectAltName=DNS:{host}",
        )
    return files


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Three seconds of video as files, and as HLS that is finished, live, encrypted or behind a master list."""
    folder = tmp_path_factory.mktemp("site")
    make_video(folder / "a.mp4", noise(FRAMES), movflags="faststart")
    packets = np.array_split(
        np.fromfile(make_video(folder / "a.ts", noise(FRAMES)), np.uint8).reshape(-1, 188), 3
    )
    (folder / "key").write_bytes(b"k" * 16)
    for number in range(3):
        (part := folder / f"{number}.ts").write_bytes(packets[number].tobytes())
        key, start = (b"k" * 16).hex(), f"{number:032x}"
        openssl("aes-128-cbc", "-K", key, "-iv", start, "-in", part, "-out", folder / f"secret{number}.ts")
    head = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n"
    parts = "".join(f"#EXTINF:1,\n{number}.ts\n" for number in range(3))
    secret = '#EXT-X-KEY:METHOD=AES-128,URI="key"\n' + parts.replace(",\n", ",\nsecret")
    (folder / "live.m3u8").write_text(head + parts)
    (folder / "whole.m3u8").write_text(f"{head}{parts}#EXT-X-ENDLIST\n")
    (folder / "secret.m3u8").write_text(f"{head}{secret}#EXT-X-ENDLIST\n")
    (folder / "master.m3u8").write_text("#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1000\nwhole.m3u8\n")
    return folder


@pytest.mark.parametrize(
    "name", ["a.mp4", "a.ts", "whole.m3u8", "master.m3u8", "secret.m3u8", "moved/whole.m3u8", "live.m3u8"]
)
def test_https_is_read_if_its_certificate_is_trusted(site, certificates, monkeypatch, name):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates["localhost"]))
    with serving_folder(site, certificates["localhost"]) as address:
        frames = open_stream(f"{address}/{name}", "site").frames
        count = 60 if name == "live.m3u8" else None
        assert len(list(itertools.islice(frames, count))) == (count or FRAMES)
        frames.close()


@pytest.mark.parametrize("name", ["a.mp4", "whole.m3u8"])
@pytest.mark.parametrize("served", ["localhost", "other.invalid"])
def test_a_certificate_of_another_issuer_or_host_is_named_as_the_cause(
    site, certificates, monkeypatch, served, name
):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates["other.invalid"]))
    with (
        serving_folder(site, certificates[served]) as address,
        pytest.raises(UserError, match=r"^site: its TLS certificate is not trusted.*SSL_CERT_FILE"),
    ):
        open_stream(f"{address}/{name}", "site")


def test_the_segments_of_a_playlist_are_verified_too_and_are_no_files(
    site, certificates, monkeypatch, tmp_path
):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates["localhost"]))
    with (
        serving_folder(site, certificates["other.invalid"]) as stranger,
        serving_folder(site, certificates["localhost"]) as trusted,
        serving_folder(tmp_path) as address,
    ):
        for places, cause in [
            ([stranger], "certificate is not trusted"),
            ([trusted, trusted, stranger], "certificate is not trusted"),
            ([trusted, f"file:{site}"], "site: "),
        ]:
            parts = "".join(f"#EXTINF:1,\n{place}/{number}.ts\n" for number, place in enumerate(places))
            (tmp_path / "a.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n{parts}#EXT-X-ENDLIST\n")
            with pytest.raises(UserError, match=cause):
                list(open_stream(f"{address}/a.m3u8", "site").frames)


def detected(address, count):
    """The lines of the first frames, from a detector that is quicker than the clock but slower than the decoder."""
    records = []

    def examine(pixels):
        time.sleep(0.002)
        return Finding({}, lambda: pixels)

    def keep(_, record):
        records.append(record)
        if record["frame"] >= count - 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_jobs(examine, plan_jobs([address], "faces", None), None, on_result=keep)
    return records


def test_frames_that_come_in_a_burst_are_all_detected_and_keep_their_times(site):
    with (
        serving_folder(site) as address,
        serving("video/mp2t", lambda: [(site / "a.ts").read_bytes()]) as whole,
    ):
        for each, count in ((f"{address}/live.m3u8", 60), (whole, FRAMES)):
            records = detected(each, count)
            assert [record["frame"] for record in records] == list(range(count))
            assert [record["time"] for record in records] == pytest.approx([n / 25 for n in range(count)])


@pytest.fixture
def clock(monkeypatch):
    """The time, which passes only when a test says so."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        ([0.1] * 5, [0, 1, 2, 3, 4, 5]),
        ([0.7, 0, 0, 0, 0], [0, 1, 2, 3, 4, 5]),  # One slow frame, within the allowed lag.
        ([0.8, 0.5, 0.5], [0, 3, 5, 7]),
        ([0.8, 0, 0.7, 0], [0, 3, 4, 5, 6]),  # Having caught up, it is allowed its lag again.
    ],
)
def test_frames_are_dropped_only_behind_the_streams_clock(clock, monkeypatch, seconds, expected):
    monkeypatch.setattr(live, "_READ_AHEAD", 100)
    sent = threading.Event()

    def burst():
        yield from range(20)
        sent.set()

    frames = live.keep_up(burst(), lambda number: number / 4)
    taken = [next(frames)]
    assert sent.wait(30)
    for each in seconds:
        clock.now += each
        taken.append(next(frames))
    assert taken == expected


@pytest.mark.parametrize("time_of", [None, float])
def test_a_burst_is_decoded_only_a_little_ahead_and_its_failure_comes_last(clock, time_of):
    read = []

    def burst():
        for number in range(100):
            read.append(number)
            yield number
        raise OSError("unplugged")

    frames = live.keep_up(burst(), time_of)
    for number in range(100):
        assert next(frames) == number >= len(read) - 7
    with pytest.raises(OSError, match="unplugged"):
        next(frames)
