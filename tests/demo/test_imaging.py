"""Ordinary photographs come out right, by every recipe."""

import io
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageOps

from gpuvitals.bench.quality import psnr
from gpuvitals.demo.thumbnails.imaging import Recipe, explain
from gpuvitals.demo.thumbnails.progressive import coarse_scans
from tests.bench import deep_files

SIZE = 96
RECIPES = {
    "exact": Recipe(size=SIZE),
    "tiled": Recipe(size=SIZE, tiles=3),
    "reduced": Recipe(size=SIZE, reduced=True),
    "bilinear": Recipe(size=SIZE, filter=Image.Resampling.BILINEAR),
}
every_recipe = pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)


@pytest.fixture(scope="module")
def coffee(photographs):
    with Image.open(photographs / "coffee.png") as image:
        return image.convert("RGB")


def thumbnail(recipe, path):
    return Image.open(io.BytesIO(recipe.compress(recipe.resize(recipe.decode(path)))))


def assert_looks_like(made, original):
    """A wrong turn, an inverted ink or a clipped range all fall below 15 dB."""
    expected = ImageOps.contain(original.convert("RGB"), (SIZE, SIZE), Image.Resampling.LANCZOS)
    assert made.size == expected.size
    assert psnr(made.convert("RGB"), expected) > 27


@every_recipe
@pytest.mark.parametrize("extension", ["jpg", "png", "tiff", "webp"])
def test_every_exif_orientation_comes_out_upright(tmp_path, coffee, recipe, extension):
    for orientation in range(1, 9):
        stored, exif = coffee.reduce(2), Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        stored.save(path := tmp_path / f"turned.{extension}", exif=exif, quality=95, method=0)
        stored.getexif()[ExifTags.Base.Orientation] = orientation
        made = thumbnail(recipe, path)
        assert_looks_like(made, ImageOps.exif_transpose(stored))
        assert ExifTags.Base.Orientation not in made.getexif(), "a viewer would turn it again"


@every_recipe
@pytest.mark.parametrize(
    ("mode", "name", "options"),
    [
        ("CMYK", "print.jpg", {}),
        ("CMYK", "print.tif", {}),
        ("CMYK", "broken-profile.jpg", {"icc_profile": b"not a profile"}),
        ("L", "grey.jpg", {}),
        ("P", "palette.gif", {}),
        ("1", "scan.png", {}),
        ("RGB", "progressive.jpg", {"progressive": True}),
        ("RGB", "bad-exif.jpg", {"exif": b"Exif\0\0not a tiff header"}),
        ("RGB", "plain.bmp", {}),
        ("RGB", "phone.avif", {"speed": 10}),
    ],
)
def test_each_colour_mode_keeps_its_look(tmp_path, coffee, recipe, mode, name, options):
    stored = coffee.convert(mode)
    stored.save(tmp_path / name, **options)
    assert_looks_like(thumbnail(recipe, tmp_path / name), stored)


@pytest.fixture(scope="module")
def grey(coffee):
    return coffee.convert("L").reduce(4)


@pytest.mark.parametrize("name", deep_files.READABLE)
def test_deep_grey_is_scaled_by_its_white(tmp_path, grey, name):
    (tmp_path / name).write_bytes(deep_files.READABLE[name](np.asarray(grey) / 255))
    recipe = RECIPES["exact"]
    assert psnr(recipe.decode(tmp_path / name).image, grey) > 50
    assert_looks_like(thumbnail(recipe, tmp_path / name), grey)


def test_a_dark_picture_stays_dark_if_its_file_says_what_white_is(tmp_path):
    for name in ("12-bit.tif", "12-of-16-stated.tif", "maxval-4095.pgm", "float.tif"):
        (tmp_path / name).write_bytes(deep_files.READABLE[name](np.full((8, 8), 0.04)))
        assert Recipe().decode(tmp_path / name).image.getextrema() == (10, 10), name


def test_the_transparent_value_of_a_16_bit_png_turns_white(tmp_path):
    values = np.array([[30000] * 16 + [30001] * 16] * 16, "u2")
    Image.fromarray(values).save(tmp_path / "keyed.png", transparency=30000)
    made = thumbnail(Recipe(), tmp_path / "keyed.png")
    assert (made.getpixel((4, 4)), made.getpixel((28, 4))) == (255, 117)


def test_lab_becomes_srgb_and_loses_its_profile(tmp_path, coffee):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes()
    coffee.convert("LAB").save(tmp_path / "lab.tif", icc_profile=profile)
    made = thumbnail(RECIPES["exact"], tmp_path / "lab.tif")
    assert_looks_like(made, coffee)
    assert "icc_profile" not in made.info


@every_recipe
def test_an_mpo_gives_its_first_picture_upright(tmp_path, coffee, recipe):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    depth_map = Image.new("RGB", (60, 40))
    coffee.save(
        tmp_path / "portrait.jpg", "MPO", save_all=True, append_images=[depth_map], exif=exif
    )
    assert_looks_like(thumbnail(recipe, tmp_path / "portrait.jpg"), coffee.rotate(-90, expand=True))


@every_recipe
@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_what_is_transparent_turns_white(tmp_path, coffee, recipe, mode):
    cutout = coffee.convert("RGBA")
    cutout.paste((255, 0, 255, 0), (0, 0, 300, 400))
    stored = cutout.quantize() if mode == "P" else cutout.convert(mode)
    stored.save(tmp_path / "cutout.png")
    white = Image.new("RGBA", coffee.size, "white")
    expected = Image.alpha_composite(white, stored.convert("RGBA"))
    assert_looks_like(thumbnail(recipe, tmp_path / "cutout.png"), expected)


def test_a_colour_profile_stays_with_its_pixels(tmp_path, coffee):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    coffee.save(tmp_path / "tagged.jpg", icc_profile=profile)
    assert thumbnail(Recipe(), tmp_path / "tagged.jpg").info["icc_profile"] == profile


@every_recipe
@pytest.mark.parametrize(
    ("size", "expected"),
    [((1, 1), (1, 1)), ((40, 30), (40, 30)), ((3000, 2), (96, 1)), ((2, 3000), (1, 96))],
)
def test_odd_shapes_keep_a_pixel_and_never_grow(tmp_path, recipe, size, expected):
    Image.new("RGB", size, "red").save(tmp_path / "odd.jpg")
    assert thumbnail(recipe, tmp_path / "odd.jpg").size == expected


def test_tiles_leave_no_seam(photographs):
    picture = Recipe().decode(photographs / "rocket.jpg")
    whole, tiled = (np.asarray(Recipe(tiles=n).resize(picture).image, int) for n in (1, 7))
    assert abs(whole - tiled).max() <= 1


def test_reduced_decoding_decodes_less_and_does_not_shift(photographs):
    """1411 pixels do not divide by 8, so the decoder's last block reaches past the photograph."""
    path, exact, reduced = photographs / "retina.jpg", RECIPES["exact"], RECIPES["reduced"]
    picture = reduced.decode(path)
    assert picture.image.size == (177, 177)
    assert psnr(reduced.resize(picture).image, exact.resize(exact.decode(path)).image) > 45


@pytest.mark.parametrize(
    ("mode", "options"),
    [("RGB", {}), ("RGB", {"restart_marker_rows": 1, "subsampling": 0}), ("L", {}), ("CMYK", {})],
)
def test_the_fine_scans_of_a_progressive_jpeg_are_not_missed(tmp_path, coffee, mode, options):
    path, exact, reduced = tmp_path / "web.jpg", Recipe(size=48), Recipe(size=48, reduced=True)
    # A camera's preview, inside a header, has markers of its own.
    comment = b"\xff\xd8\xff\xda\x00\x08\x01\x01\x00\x06\x3f\x00\xff\xd9"
    coffee.convert(mode).save(path, progressive=True, quality=95, comment=comment, **options)
    assert len(coarse_scans(path.read_bytes())) < path.stat().st_size / 2
    picture = reduced.decode(path)
    assert picture.image.size == (75, 50)
    with Image.open(path) as whole:
        whole.draft(None, picture.image.size)
        assert psnr(picture.image, whole) > 40
    assert psnr(reduced.resize(picture).image, exact.resize(exact.decode(path)).image) > 35

    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(OSError, match="truncated"):
        reduced.decode(path)


@given(st.lists(st.sampled_from([b"\xff\xda", b"\xff\xd9", b"\xff"]) | st.binary(max_size=4)))
def test_any_bytes_pass_the_scan_filter_and_never_grow(parts):
    jpeg = b"".join([b"\xff\xd8", *parts])
    assert len(coarse_scans(jpeg)) <= len(jpeg)


def test_decoding_is_not_left_for_the_resize(tmp_path, photographs):
    (tmp_path / "cut.jpg").write_bytes((photographs / "rocket.jpg").read_bytes()[:20_000])
    with pytest.raises(OSError, match="truncated"):
        Recipe().decode(tmp_path / "cut.jpg")


def test_postscript_under_a_photographs_name_is_not_run(tmp_path, coffee):
    coffee.save(tmp_path / "sly.jpg", "EPS")
    with pytest.raises(Image.UnidentifiedImageError) as caught:
        Recipe().decode(tmp_path / "sly.jpg")
    assert explain(caught.value) == "not an image in a known format"


def test_psnr_of_a_known_error():
    grey = Image.new("RGB", (8, 8), (100, 100, 100))
    assert psnr(grey, grey) == math.inf
    assert psnr(Image.new("RGB", (8, 8), (151, 49, 151)), grey) == pytest.approx(13.9794)
