import http.server
import io
import threading
import zipfile
from pathlib import Path

import pytest
from car_helpers import call_main

from KittiBox import download_data
from KittiBox.kitti_archives import IMAGES, LABELS, set_up_kitti, unpack, write_lists
from tensorvision import utils
from tensorvision.errors import UserError


def zipped(*names):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, name)
    return buffer.getvalue()


ARCHIVES = {
    IMAGES: zipped(*(f"{part}/image_2/{n:06}.png" for n in range(3) for part in ("training", "testing"))),
    LABELS: zipped(*(f"training/label_2/{n:06}.txt" for n in range(3))),
}


@pytest.fixture
def server(monkeypatch):
    """A loopback server of `files`, whose last `withheld` bytes are announced but never sent."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = host.files[self.path.rpartition("/")[2]]
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) - host.withheld])

        def log_message(self, *_):
            pass

    monkeypatch.setattr("tensorvision.support.downloads.WAITS", [0])
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as host:
        host.files, host.withheld, host.link = (
            dict(ARCHIVES),
            0,
            f"http://127.0.0.1:{host.server_port}/kitti/{IMAGES}",
        )
        threading.Thread(target=host.serve_forever, args=(0.01,)).start()
        yield host
        host.shutdown()


def test_a_link_gives_the_data_folder_and_its_lists(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TV_DIR_DATA", "mine")
    call_main(download_data, monkeypatch, "--kitti_url", server.link)
    folder = tmp_path / "mine" / "KittiBox"
    assert (folder / "train.txt").read_text().splitlines()[
        1
    ] == "training/image_2/000001.png training/label_2/000001.txt"
    assert (folder / "val.txt").read_text() == "training/image_2/000002.png\n"
    assert (folder / "testing/image_2/000002.png").read_text() == "testing/image_2/000002.png"
    (folder / "val.txt").write_text("my own")
    call_main(download_data, monkeypatch)
    assert (folder / "val.txt").read_text() == "my own"


def test_a_broken_download_or_a_web_page_is_not_kept(server, tmp_path):
    server.withheld = 20
    with pytest.raises(UserError, match="download failed"):
        utils.download(server.link, tmp_path)
    server.withheld, server.files[LABELS] = 0, b"<html>Expired</html>"
    with pytest.raises(UserError, match="something else than an archive"):
        set_up_kitti(tmp_path, server.link)
    assert not list(tmp_path.iterdir())
    assert Path(utils.download(server.link, tmp_path)).read_bytes() == ARCHIVES[IMAGES]


@pytest.mark.parametrize(
    "name", ["../outside.txt", "a\\..\\..\\outside.txt", "{root}/outside.txt", "C:outside.txt"]
)
def test_an_archive_with_a_path_outside_is_refused_whole(tmp_path, name):
    (tmp_path / "a.zip").write_bytes(zipped("fine.txt", name.format(root=tmp_path)))
    with pytest.raises(UserError, match="refused"):
        unpack(tmp_path / "a.zip", tmp_path / "data")
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]


def test_a_cut_or_missing_archive_is_named(tmp_path):
    (tmp_path / LABELS).write_bytes(ARCHIVES[LABELS][:-30])
    with pytest.raises(UserError, match=f"{IMAGES}: is missing"):
        set_up_kitti(tmp_path / "data", archives=tmp_path)
    (tmp_path / IMAGES).write_bytes(ARCHIVES[IMAGES])
    with pytest.raises(UserError, match=f"{LABELS}: is cut short"):
        set_up_kitti(tmp_path / "data", archives=tmp_path)


def test_the_whole_set_is_split_at_frame_7000(tmp_path):
    for folder, suffix in (("image_2", "png"), ("label_2", "txt")):
        (tmp_path / "training" / folder).mkdir(parents=True)
        for number in range(7481):
            (tmp_path / "training" / folder / f"{number:06}.{suffix}").touch()
    write_lists(tmp_path)
    assert (tmp_path / "val.txt").read_text().split() == [
        f"training/image_2/{n:06}.png" for n in range(7000, 7481)
    ]


@pytest.fixture
def with_lists(tmp_path, monkeypatch):
    """Runs the command with a folder of lists of these texts, and gives the folder that it fills."""

    def run(train, val):
        (tmp_path / "ImageSets").mkdir(exist_ok=True)
        for name, content in (ARCHIVES | {"ImageSets/train.txt": train, "ImageSets/val.txt": val}).items():
            (tmp_path / name).write_bytes(content)
        call_main(download_data, monkeypatch, "--data", tmp_path, "--lists", tmp_path / "ImageSets")
        return tmp_path / "KittiBox"

    return run


def test_a_folder_of_id_lists_gives_the_split_and_never_replaces_another(with_lists):
    for _ in range(2):
        folder = with_lists(b"000002\r\n", b"000000\n000001")
    with pytest.raises(UserError, match="lists other frames"):
        with_lists(b"000001", b"000000")
    assert (folder / "train.txt").read_text() == "training/image_2/000002.png training/label_2/000002.txt\n"
    assert (folder / "val.txt").read_text() == "training/image_2/000000.png\ntraining/image_2/000001.png\n"


@pytest.mark.parametrize(
    ("val", "cause"), [(b"000002", "in both lists"), (b"000009", "such as 000009"), (b"\n", "is empty")]
)
def test_wrong_id_lists_are_refused(with_lists, tmp_path, val, cause):
    with pytest.raises(UserError, match=cause):
        with_lists(b"000002", val)
    assert not (tmp_path / "KittiBox/train.txt").exists()
