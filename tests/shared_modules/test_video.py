import os
import sys
import threading
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from media_files import make_video, noise, read_video, serving, serving_camera, serving_rtsp

from tensorvision.errors import UserError
from tensorvision.support.media import find_media
from tensorvision.support.video import WRITABLE_VIDEO_SUFFIXES, open_file, open_stream, video_writer

KINDS = [
    ("a.mp4", "libx264", {"movflags": "faststart"}),
    ("a.mp4", "libx264", {"movflags": "frag_every_frame+empty_moov"}),
    ("a.mkv", "libx264", {}),
    ("a.webm", "libvpx", {}),
    ("a.avi", "mpeg4", {}),
    ("a.mts", "libx264", {}),
    ("a.3gp", "mpeg4", {"movflags": "faststart"}),
    ("a.flv", "flv", {}),
    ("a.mpg", "mpeg2video", {}),
    ("a.wmv", "wmv2", {}),
]


def frames_until_error(path):
    frames = []
    with pytest.raises(UserError, match=f"{path.name}: is cut short or damaged"):
        for frame in read_video(path):
            frames.append(frame)
    return frames


@pytest.mark.parametrize(("name", "codec", "options"), KINDS)
def test_a_cut_video_gives_its_frames_and_then_an_error(tmp_path, capfd, name, codec, options):
    path = make_video(tmp_path / name, noise(30), codec, **options)
    whole = list(read_video(path))
    assert len(whole) == 30
    os.truncate(path, path.stat().st_size * 3 // 5)
    for _ in range(20):  # Decoding threads would hide the damage only now and then.
        frames = frames_until_error(path)
    assert 8 < len(frames) < 25
    assert np.array_equal(frames[:5], whole[:5])
    assert not capfd.readouterr().err


@pytest.mark.parametrize(("name", "codec", "options"), [KINDS[0], KINDS[4]])
def test_a_video_cut_between_two_frames_is_an_error_too(tmp_path, name, codec, options):
    path = make_video(tmp_path / name, noise(30), codec, **options)
    with av.open(str(path)) as container:
        packet = list(container.demux())[14]
    os.truncate(path, packet.pos + packet.size)
    assert len(frames_until_error(path)) == 15


def test_frames_after_a_damaged_stretch_are_still_given(tmp_path):
    path = make_video(tmp_path / "a.mp4", noise(30))
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 3] + bytes(4000) + data[len(data) // 3 + 4000 :])
    assert len(frames_until_error(path)) > 20


def test_a_trimmed_clip_and_one_with_longer_sound_are_whole(tmp_path):
    trimmed = make_video(tmp_path / "a.mp4", noise(30), times=range(-800, 400, 40))
    assert len(list(read_video(trimmed))) == 10
    assert len(list(read_video(make_video(tmp_path / "a.mkv", noise(5), audio_seconds=3)))) == 5


MATRICES = [(a, 0, 0, d) for a in (1, -1) for d in (1, -1)] + [(0, b, c, 0) for b in (1, -1) for c in (1, -1)]


@pytest.mark.parametrize("pixel_shape", [1, 2, Fraction(1, 2)])
@pytest.mark.parametrize("matrix", MATRICES)
def test_a_frame_is_as_a_player_shows_it(tmp_path, matrix, pixel_shape):
    stored = np.zeros((1, 48, 64, 3), np.uint8)
    stored[0, 8:16, 12:20] = 255
    [shown] = read_video(make_video(tmp_path / "a.mp4", stored, matrix=matrix, pixel_shape=pixel_shape))
    to_screen = np.diag([float(pixel_shape), 1]) @ np.reshape(matrix, (2, 2))
    size = np.abs((64, 48) @ to_screen)
    assert shown.shape[1::-1] == tuple(size)
    spot = np.argwhere(shown[..., 0] > 128).mean(axis=0)[::-1] + 0.5
    assert spot == pytest.approx((16 - 32, 12 - 24) @ to_screen + size / 2, abs=0.5)


@pytest.mark.skipif(sys.platform != "linux", reason="needs names that are not UTF-8")
@pytest.mark.parametrize("name", [os.fsdecode(b"caf\xe9.mp4"), "12:30 100%d.mp4"])
def test_any_name_is_read_and_written(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with video_writer(f"{name}/{name}", 10) as append:
        append(noise(1)[0])
    assert len(list(read_video(f"{name}/{name}"))) == 1


def test_tags_that_are_not_utf8_do_no_harm(tmp_path):
    path = make_video(tmp_path / "a.avi", noise(3), "mpeg4")
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"caf\xe9"))
    assert len(list(read_video(path))) == 3


@pytest.mark.parametrize("suffix", WRITABLE_VIDEO_SUFFIXES)
def test_a_written_video_suits_browsers_and_keeps_odd_sides_and_colours(tmp_path, suffix):
    picture = np.full((49, 65, 3), (40, 200, 90), np.uint8)
    with video_writer(path := tmp_path / f"a{suffix}", 10) as append:
        for _ in range(4):
            append(picture)
    frames = list(read_video(path))
    assert np.shape(frames) == (4, 50, 66, 3)
    assert np.abs(frames[0].astype(int) - picture[0, 0]).max() <= 4
    with av.open(str(path)) as container:
        context = container.streams.video[0].codec_context
        assert (context.name, context.pix_fmt) == ("vp9" if suffix == ".webm" else "h264", "yuv420p")
        assert container.duration == 400_000


@pytest.mark.parametrize("user", ["", "me@", "me:a@b@", "me:a#b?c@", "me:a/b@"])
def test_a_streams_name_has_no_password(user):
    [stream] = find_media([f"rtsp://{user}127.0.0.1:554/live?mail=a@b&key=c"])
    assert stream.name == "rtsp://127.0.0.1:554/live"


def test_an_http_camera_is_read_without_a_warning(monkeypatch, recwarn):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving_camera(lambda: noise(3)) as address:
        assert len(list(open_stream(address, "camera").frames)) == 3
    assert not recwarn.list


def test_an_rtsp_camera_is_live():
    with serving_rtsp(noise(20)) as address:
        video = open_stream(address, "camera")
        assert video.is_live
        assert [frame.pixels.shape for frame in video.frames] == [(48, 64, 3)] * 20


def test_a_stream_that_falls_silent_is_an_error(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("tensorvision.support.video.STREAM_TIMEOUT", 0.2)
    done = threading.Event()
    with serving("video/mp2t", lambda: [b""] * done.wait(30)) as address:
        with pytest.raises(UserError, match=r"^camera: no answer for 0\.2 s$"):
            open_stream(address, "camera")
        done.set()


@settings(max_examples=10)
@given(st.lists(st.integers(1, 5000), max_size=8))
def test_frames_keep_their_times(tmp_path_factory, gaps):
    times = (np.cumsum([0, *gaps]) / 1000).tolist()
    with video_writer(path := tmp_path_factory.mktemp("video") / "a.mp4", 30) as append:
        for pixels, seconds in zip(noise(len(times)), times, strict=True):
            append(pixels, seconds)
    assert [frame.time for frame in open_file(path).frames] == pytest.approx(times)
