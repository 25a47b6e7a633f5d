"""Finding the user's photographs."""

import os

import pytest
from PIL import Image

from gpuvitals.demo.thumbnails import photographs
from gpuvitals.settings import SetupError


def test_photographs_are_found_among_stray_files(tmp_path):
    wanted = [
        "DSC_01.JPG",
        "a b/ü.jpeg",
        "a b/deep/scan.TIFF",
        "logo.Png",
        os.fsdecode(b"\xff.jpg"),
    ]
    stray = ["Thumbs.db", "notes.txt", "._DSC_01.JPG", ".thumbnails/x.png", "clip.mpg", "x.jpg/y"]
    for name in wanted + stray:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    os.mkfifo(tmp_path / "pipe.jpg")
    (tmp_path / "dangling.jpg").symlink_to("nowhere")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert photographs.find(tmp_path) == sorted(tmp_path / name for name in wanted)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("missing", "No such file"), ("notes.txt", "Not a directory"), (".", "no images in .*JPEG")],
)
def test_a_wrong_folder_is_named_with_its_cause(tmp_path, name, cause):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(SetupError, match=cause):
        photographs.find(tmp_path / name)


def test_a_folder_of_formats_that_cannot_be_read_says_what_to_do(tmp_path):
    (tmp_path / "IMG_1.HEIC").touch()
    with pytest.raises(
        SetupError, match=r"IMG_1\.HEIC: Pillow cannot read HEIC; export it as JPEG"
    ):
        photographs.find(tmp_path)


def test_painted_photographs_differ_from_each_other_and_not_between_runs(tmp_path):
    first, again = (
        [path.read_bytes() for path in photographs.paint(tmp_path, 2, (300, 200))] for _ in "12"
    )
    assert first == again
    assert first[0] != first[1]
    with Image.open(tmp_path / "landscape-0.jpg") as image:
        assert (image.format, image.size) == ("JPEG", (300, 200))
