import json
import subprocess
import sys

import pytest

from trainers.errors import DataError
from trainers.video_inpainting.descriptor import VIDEO_INPAINTING
from trainers.video_inpainting.footage import find_footage
from trainers.video_inpainting.layout import check_dataset, find_layout


def tree(root, *paths):
    """A path that ends in / is a folder of three frames."""
    for path in paths:
        for name in [f"{path}{n:05d}.jpg" for n in range(3)] if path.endswith("/") else [path]:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).touch()
    return root


def splits(root, **settings):
    layout = find_layout(root, VIDEO_INPAINTING.config(steps=1, **settings))
    return {split: [v.name for v in videos] for split, videos in layout.splits.items() if videos}


def davis(root, train="bear\n", val="dog\n"):
    folders = [
        f"{kind}/480p/{n}/" for kind in ("JPEGImages", "Annotations") for n in ("bear", "dog")
    ]
    tree(root, *folders, "JPEGImages/480p/extra/", "ImageSets/2016/train.txt", "ImageSets/2017/x")
    (root / "ImageSets/2017/train.txt").write_text(train)
    (root / "ImageSets/2017/val.txt").write_text(val)
    return root


def test_davis_is_split_by_its_newest_lists(tmp_path):
    davis(tmp_path / "DAVIS")
    assert splits(tmp_path) == {"train": ["bear"], "validation": ["dog"]}


@pytest.mark.parametrize(
    "line",
    [
        "\ufeffBear \r\n\r\n",
        'name\n"bear",\n',
        "bear 82\n",
        'name;frames\n"bear";82\n',
        "JPEGImages\\480p\\bear\\\n",
        "/JPEGImages/480p/bear/00000.jpg /Annotations/480p/bear/00000.png \n",
    ],
)
def test_lists_as_users_type_them(line, tmp_path):
    assert splits(davis(tmp_path, train=line))["train"] == ["bear"]


def test_videos_with_test_masks_are_the_test_split(tmp_path):
    tree(davis(tmp_path), "test_masks/dog/")
    assert splits(tmp_path) == {"train": ["bear"], "test": ["dog"]}


def test_youtube_vos_is_split_by_its_folders(tmp_path):
    tree(tmp_path, "train/JPEGImages/a/", "train/Annotations/a/", "train/meta.json")
    tree(tmp_path, "valid/JPEGImages/b/", "test_all_frames/JPEGImages/c/", "__MACOSX/d/")
    assert splits(tmp_path) == {"train": ["a"], "validation": ["b"], "test": ["c"]}


def test_propainters_lists_and_masks(tmp_path):
    tree(tmp_path, *(f"JPEGImages_432_240/{name}/" for name in "abcd"), "test_masks/b/")
    (tmp_path / "train.json").write_text(json.dumps({"a": 3}))
    (tmp_path / "test.json").write_text(json.dumps({"b": 3, "c": 3}))
    assert splits(tmp_path) == {"train": ["a"], "test": ["b"]}


def test_any_folder_of_videos_is_trained_on_whatever_they_are_called(tmp_path):
    tree(tmp_path, "x/take 10.MP4", "x/take 2.mov", "x/test drive.mp4", "y/train station/")
    tree(tmp_path, "y/man with mask/", "x/._take 2.mov", "notes.txt", "masks/train station/")
    names = ["take 2", "take 10", "test drive", "man with mask", "train station"]
    assert splits(tmp_path) == {"train": names}


def test_a_video_that_is_called_test_is_not_trained_on(tmp_path):
    assert splits(tree(tmp_path, "train/", "Test.mp4")) == {"test": ["Test"], "train": ["train"]}


@pytest.mark.parametrize("above", ["train_test_split", "training data", "test shots"])
def test_a_folder_above_the_splits_does_not_decide_them(above, tmp_path):
    tree(tmp_path, "README.md", f"{above}/train/a.mp4", f"{above}/test/b.mp4")
    assert splits(tmp_path) == {"train": ["a"], "test": ["b"]}


def test_datasets_side_by_side_each_keep_their_list(tmp_path):
    tree(tmp_path, "x/a/", "x/b/", "y/c/", "y/d/")
    (tmp_path / "x/test.txt").write_text("b")
    (tmp_path / "y/test.txt").write_text("d")
    assert splits(tmp_path) == {"train": ["a", "c"], "test": ["b", "d"]}


def test_frames_in_a_subfolder_go_by_the_name_above(tmp_path):
    tree(tmp_path, "bear/frames/", "bear/masks/", "dog/Images/")
    (tmp_path / "test.txt").write_text("dog")
    assert splits(tmp_path) == {"train": ["bear"], "test": ["dog"]}


def test_a_test_list_that_names_no_video_is_refused(tmp_path):
    (tree(tmp_path, "a/", "b/") / "test.json").write_text('{"videos": ["b"]}')
    with pytest.raises(DataError, match=r"test\.json names none of the videos"):
        splits(tmp_path)


@pytest.mark.parametrize("masks", ["test_masks/b.png", "test_masks/480p/b/"])
def test_test_masks_as_one_image_or_further_down(masks, tmp_path):
    assert splits(tree(tmp_path, "a/", "b/", masks)) == {"train": ["a"], "test": ["b"]}


def test_a_video_root_too_long_for_a_name_is_refused(tmp_path):
    config = VIDEO_INPAINTING.config(steps=1, video_root="映" * 100)
    with pytest.raises(DataError, match="holds no"):
        check_dataset("train", config, tree(tmp_path, "a/", "b/"))


def test_links_to_folders_are_followed_but_not_in_circles(tmp_path):
    tree(tmp_path, "elsewhere/b/", "data/train/a/", "data/test/c/")
    (tmp_path / "data/test/b").symlink_to(tmp_path / "elsewhere/b")
    (tmp_path / "data/train/loop").symlink_to(tmp_path)
    assert splits(tmp_path / "data") == {"train": ["a"], "test": ["b", "c"]}


def test_two_copies_of_the_videos_need_a_choice(tmp_path):
    tree(davis(tmp_path), "JPEGImages/1080p/bear/")
    with pytest.raises(DataError, match="JPEGImages/480p/bear and JPEGImages/1080p/bear"):
        splits(tmp_path)
    assert splits(tmp_path, video_root="jpegimages\\1080p") == {"train": ["bear"]}
    with pytest.raises(DataError, match="holds no"):
        splits(tmp_path, video_root="../" + tmp_path.name)


def test_a_video_cannot_be_in_two_splits(tmp_path):
    with pytest.raises(DataError, match=r"'bear' is in both 2017/\w+\.txt and 2017/"):
        splits(davis(tmp_path, val="bear"))


@pytest.mark.parametrize("text", ["{", "3", '[{"name": "a"}]'])
def test_a_broken_list_is_named(text, tmp_path):
    (tree(tmp_path, "a/") / "train.json").write_text(text)
    with pytest.raises(DataError, match=r"train\.json"):
        splits(tmp_path)


def test_a_dataset_without_videos_is_refused_at_once(tmp_path):
    with pytest.raises(DataError, match="holds no video"):
        check_dataset("train", VIDEO_INPAINTING.config(steps=1), tree(tmp_path, "a.txt"))


@pytest.mark.parametrize(
    ("paths", "video", "masks"),
    [
        (["a.mp4", "Mask.PNG", "thumbnail.jpg", "SOURCE.md"], "a.mp4", 1),
        (["a.mp4", "hole.png"], "a.mp4", 1),
        (["face mask.mp4", "holes/"], "face mask.mp4", 3),
        (["a.mp4", "a_mask.mp4"], "a.mp4", 0),
        (["frames/", "mask.mp4"], "frames", 0),
        (["zip/tennis/", "zip/tennis_mask/", "zip/cover.jpg"], "tennis", 3),
        (["frames/", "logo.png"], "frames", 1),
        (["in/1.jpg", "in/2.jpg", "in/1_mask.png", "in/2_mask.png"], "in", 2),
        (["in/photo.jpg", "in/mask.png"], "in", 1),
    ],
)
def test_the_video_and_its_masks_are_told_apart(paths, video, masks, tmp_path):
    footage = find_footage(tree(tmp_path, *paths))
    assert (str(footage.video), len(footage.masks.images)) == (video, masks)


def test_frames_are_in_numeric_order_without_strays(tmp_path):
    names = ["10.jpg", "2.JPG", "1.jpeg", "9.jpg", "2 - Copy.jpg", "preview.png", "Thumbs.db"]
    video = find_footage(tree(tmp_path, "mask.png", *names)).video
    assert video.images == ("1.jpeg", "2.JPG", "9.jpg", "10.jpg")
    assert video.strays == ("2 - Copy.jpg", "preview.png")


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["a.mp4"], "no mask"),
        (["mask.png"], "no video"),
        (["a.mp4", "b.mp4", "mask.png"], r"2 videos \(a\.mp4, b\.mp4\)"),
        (
            ["f/", "masks/1.png", "masks/2.png"],
            r"masks has 2 masks \(1\.png to 2\.png\), but f has 3",
        ),
        (["1.jpg", "1.png", "mask.png"], r"1\.jpg and 1\.png are both frame 1"),
    ],
)
def test_unclear_footage_is_refused_by_name(paths, message, tmp_path):
    with pytest.raises(DataError, match=message):
        find_footage(tree(tmp_path, *paths))


def test_the_server_imports_nothing_slow():
    code = (
        "import sys, trainers.video_inpainting.descriptor, trainers.video_inpainting.sample;"
        "assert not {'torch', 'cv2', 'av'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
