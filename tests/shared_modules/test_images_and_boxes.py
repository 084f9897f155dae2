import os

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tensorvision import images
from tensorvision.errors import UserError
from tensorvision.images import image_size, read_bgr, read_rgb
from tensorvision.support.boxes import iou
from tensorvision.support.media import find_media, output_paths, read_video, video_writer

RGB = np.random.default_rng(0).integers(0, 4, (6, 9, 3), np.uint8) * 85
GREY = RGB[..., :1].repeat(3, axis=2)


def turned(path, **options):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(RGB)).save(path, exif=exif, **options)


@pytest.mark.parametrize(
    ("name", "save", "expected"),
    [
        ("grey.png", lambda path: Image.fromarray(GREY[..., 0]).save(path), GREY),
        ("grey16.png", lambda path: Image.fromarray(GREY[..., 0].astype(np.uint16) * 257).save(path), GREY),
        ("rgb16.png", lambda path: cv2.imwrite(str(path), RGB[..., ::-1].astype(np.uint16) * 257), RGB),
        ("rgba.png", lambda path: Image.fromarray(RGB).convert("RGBA").save(path), RGB),
        ("palette.png", lambda path: Image.fromarray(RGB).quantize(64).save(path), RGB),
        ("cmyk.tif", lambda path: Image.fromarray(RGB).convert("CMYK").save(path), RGB),
        ("ä b.WEBP", lambda path: Image.fromarray(RGB).save(path, lossless=True), RGB),
        ("turned.png", turned, RGB),
        ("turned.tif", turned, RGB),
        ("turned.webp", lambda path: turned(path, lossless=True), RGB),
    ],
)
def test_every_kind_of_image_gives_the_clean_pixels(tmp_path, name, save, expected):
    save(tmp_path / name)
    assert np.array_equal(read_rgb(tmp_path / name), expected)
    assert np.array_equal(read_bgr(tmp_path / name), expected[..., ::-1])
    assert image_size(tmp_path / name) == (9, 6)


def test_a_jpeg_gives_the_same_pixels_whichever_library_decodes_it(tmp_path):
    turned(tmp_path / "turned.jpg")
    Image.fromarray(np.rot90(RGB)).save(tmp_path / "plain.jpg")
    assert np.array_equal(read_rgb(tmp_path / "plain.jpg"), np.rot90(read_rgb(tmp_path / "turned.jpg")))
    assert np.array_equal(read_bgr(tmp_path / "plain.jpg"), np.rot90(read_bgr(tmp_path / "turned.jpg")))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
def test_a_truncated_image_is_an_error(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)).save(path)
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(UserError, match=f"a{suffix}: "):
        read_rgb(path)


@pytest.mark.parametrize("suffix", [".avi", ".mp4"])
def test_a_truncated_video_is_an_error(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    with video_writer(path, fps=10) as append:
        for frame in np.random.default_rng(0).integers(0, 256, (30, 64, 64, 3), np.uint8):
            append(frame)
    assert len(list(read_video(path))) == 30
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(UserError, match="cut short"):
        list(read_video(path))


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    (tmp_path / "huge.ppm").write_bytes(b"P6 13000 13000 255 ")
    assert 100e6 < images.MAX_PIXELS < 13000**2
    with pytest.raises(UserError, match="larger than the limit"):
        read_rgb(tmp_path / "huge.ppm")


def test_outputs_replace_neither_an_input_nor_each_other(tmp_path):
    wanted = [tmp_path / name for name in ("a.jpg", "b.jpg", "B.jpg", "b-2.jpg")]
    chosen = output_paths(wanted, [tmp_path / "a.jpg"])
    assert [path.name for path in chosen] == ["a-2.jpg", "b.jpg", "B-2.jpg", "b-2-2.jpg"]


def test_folders_expand_to_their_media(tmp_path):
    for name in ("b.JPG", "sub/a.mp4", "notes.txt", "._b.JPG", "out/b.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = find_media([tmp_path], skip=[tmp_path / "out"])
    assert [(file.relative.as_posix(), file.is_video) for file in found] == [
        ("b.JPG", False),
        ("sub/a.mp4", True),
    ]


boxes = st.tuples(*[st.integers(0, 12)] * 4).map(
    lambda box: (box[0], box[1], box[0] + box[2], box[1] + box[3])
)


@given(boxes, boxes, st.booleans())
def test_iou_counts_pixels(first, second, inclusive):
    one, other = (
        {(x, y) for x in range(x1, x2 + inclusive) for y in range(y1, y2 + inclusive)}
        for x1, y1, x2, y2 in (first, second)
    )
    assert iou(np.array([first]), np.array([second]), inclusive).tolist() == [
        [len(one & other) / (len(one | other) or 1)]
    ]
