import os
import struct

import cv2
import numpy as np
import pytest
from face_models import picture
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener

from tensorvision import images
from tensorvision.errors import UserError
from tensorvision.images import image_size, read_bgr, read_rgb
from tensorvision.support.boxes import iou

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
    assert np.array_equal(read_bgr(tmp_path / name, (tmp_path / name).read_bytes()), expected[..., ::-1])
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


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    (tmp_path / "huge.ppm").write_bytes(b"P6 13000 13000 255 ")
    assert 100e6 < images.MAX_PIXELS < 13000**2
    with pytest.raises(UserError, match="larger than the limit"):
        read_rgb(tmp_path / "huge.ppm")


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif", ".heic"])
def test_every_orientation_is_as_pillow_shows_it_from_a_path_or_an_open_image(tmp_path, suffix, orientation):
    register_heif_opener()
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RGB).resize((96, 64)).save(path := tmp_path / f"a{suffix}", exif=exif.tobytes())
    with Image.open(path) as one, Image.open(path) as other:
        expected = np.asarray(ImageOps.exif_transpose(one))
        assert np.array_equal(images.as_pixels(other, "BGR", "RGB"), expected)
    assert np.array_equal(read_rgb(path), expected)
    assert np.array_equal(read_bgr(path, path.read_bytes()), expected[..., ::-1])
    assert images.orientation_and_size(path) == (orientation, (64, 96) if orientation > 4 else (96, 64))


def test_exif_that_cannot_be_written_back_or_read_at_all_costs_no_photo(tmp_path):
    # Orientation 6, and a GPS altitude of -5 as a signed fraction, where the standard has an unsigned one.
    fields = struct.pack("<H" + "HHII" * 2 + "I", 2, 0x0112, 3, 1, 6, 0x8825, 4, 1, 38, 0)
    gps = struct.pack("<HHHIIIii", 1, 6, 10, 1, 56, 0, -5, 1)
    Image.fromarray(RGB).save(tmp_path / "gps.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0" + fields + gps)
    Image.fromarray(RGB).save(tmp_path / "broken.png", exif=b"Exif\0\0nonsense")
    assert np.array_equal(read_rgb(tmp_path / "broken.png"), RGB)
    assert read_rgb(tmp_path / "gps.jpg").shape == (9, 6, 3)


def test_exif_after_a_pngs_pixels_gives_one_size(tmp_path):
    turned(path := tmp_path / "a.png")
    data = path.read_bytes()
    exif, pixels, end = (data.index(name) - 4 for name in (b"eXIf", b"IDAT", b"IEND"))
    path.write_bytes(data[:exif] + data[pixels:end] + data[exif:pixels] + data[end:])
    assert image_size(path) == (9, 6)
    assert np.array_equal(read_rgb(path), RGB)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize(
    ("name", "pixels"), [("a.png", GREY), ("a.tif", GREY), ("a.png", RGB), ("a.tif", RGB)]
)
def test_fewer_bits_in_a_file_of_16_give_the_clean_pixels(tmp_path, name, pixels, bits):
    deep = pixels.astype(np.uint16) << (bits - 8)
    cv2.imwrite(str(tmp_path / name), deep[..., 0] if pixels is GREY else deep[..., ::-1])
    assert np.array_equal(read_rgb(tmp_path / name), pixels)


@pytest.mark.parametrize("suffix", [".tif", ".gif", ".png"])
def test_the_pages_before_a_cut_are_given(tmp_path, suffix):
    first, *others = (Image.fromarray(picture(seed=seed)) for seed in range(4))
    first.save(path := tmp_path / f"a{suffix}", save_all=True, append_images=others)
    os.truncate(path, path.stat().st_size * 5 // 8)
    pages = images.read_pages(path)
    assert [next(pages)[0], next(pages)[0]] == [0, 1]
    with pytest.raises(UserError, match=f"a{suffix}: "):
        next(pages)


def test_a_dark_image_that_was_widened_to_16_bits_stays_dark(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), (RGB // 17).astype(np.uint16) * 257)
    assert np.array_equal(read_bgr(tmp_path / "a.png"), RGB // 17)


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_damaged_jpeg_is_named_and_a_merely_untidy_one_is_read(tmp_path, capfd, mode, options):
    Image.fromarray(picture(160, 160)).convert(mode).save(path := tmp_path / "a.jpg", **options)
    data, clean = path.read_bytes(), np.asarray(Image.open(path).convert("RGB"))
    tables, middle = data.index(b"\xff\xdb"), len(data) * 3 // 4
    for untidy in (
        data + b"a phone's trailer",
        data[:-2],
        data[:-2] + bytes(500) + data[-2:],
        data[:-2] + b"webcam padding" + data[-2:],
        data[:tables] + bytes(2) + data[tables:],
    ):
        path.write_bytes(untidy)
        assert np.array_equal(read_rgb(path), clean)
    for damaged in (data[:middle] + bytes(512) + data[middle + 512 :], data[:middle] + data[-2:]):
        path.write_bytes(damaged)
        with pytest.raises(UserError, match=r"a\.jpg: is cut short or damaged"):
            read_rgb(path)
    assert not capfd.readouterr().err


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


@pytest.mark.parametrize(
    ("name", "tags"),
    [
        ("a.tif", {50706: bytes([1, 4, 0, 0])}),
        ("a.tif", {254: 1, 330: 0}),
        ("a.CR2", {}),
        ("a.dng", {254: 1}),
    ],
)
def test_a_raw_file_is_refused_though_its_preview_could_be_read(tmp_path, name, tags):
    Image.new("RGB", (16, 16)).save(path := tmp_path / name, "TIFF", tiffinfo=tags)
    with pytest.raises(UserError, match="raw file"):
        read_bgr(path)
