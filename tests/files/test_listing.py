import unicodedata

import numpy as np
import pytest

import shapeprior as sp
from shapeprior.files.examples import load_examples, pair_sources
from shapeprior.files.listing import list_cases
from shapeprior.files.options import ReadOptions
from shapeprior.files.tables import Membership, groups_of, read_groups


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def paired(masks, images, **settings):
    pairs = pair_sources(masks, images, **settings)
    return {mask.path.name: image.path.name for mask, image in pairs}


def test_names_pair_however_people_vary_them(tmp_path, caplog):
    expected = {
        "a_mask.png": "A.JPG",
        "a1-seg.nii.gz": "a1.nii",
        "b.1 x_GT.PNG": "b.1 x.tif",
        unicodedata.normalize("NFD", "été.png"): "Été.jpeg",
        "c.jpg.png": "c.jpg",
        "mask_07.png": "img07.png",
        "d.seg.nrrd": "d_0000.nrrd",
        "e_gt.png": "e_gt.jpg",
    }
    junk = ("._a.png", ".DS_Store", "Thumbs.db", "desktop.ini", "__MACOSX/z.png")
    masks = touch(tmp_path / "masks", *expected, *junk)
    images = touch(tmp_path / "images", *expected.values(), "e.jpg", *junk)
    assert paired(masks, images, recursive=True) == expected
    assert "no mask: 'e'" in caplog.text


def test_what_stays_unpaired_is_named(tmp_path):
    masks = touch(tmp_path / "masks", "a_gt.png", "a_seg.png", "b.png")
    with pytest.raises(sp.InputError, match="2 of 3 masks have none: 'a_gt', 'a_seg'"):
        pair_sources(masks, touch(tmp_path / "images", "a.png", "b.png"))


def test_images_and_masks_may_share_a_folder_or_a_tree(tmp_path):
    one = touch(tmp_path / "one", "a.jpg", "a_mask.png", "b.nrrd", "b.seg.nrrd")
    assert paired(one, one) == {"a_mask.png": "a.jpg", "b.seg.nrrd": "b.nrrd"}
    tree = touch(tmp_path / "tree", "p1/ct.nii", "p1/seg.nii", "p2/mr.nii", "p2/mask.nii")
    assert paired(tree, tree, recursive=True) == {"seg.nii": "ct.nii", "mask.nii": "mr.nii"}


def test_lists_whose_names_say_another_order_are_refused(tmp_path):
    touch(tmp_path, "a.png", "a1.png", "a_mask.png", "a1_mask.png")
    with pytest.raises(sp.InputError, match="same order"):
        pair_sources(sorted(tmp_path.glob("*mask*")), [tmp_path / "a.png", tmp_path / "a1.png"])


def test_a_recursive_listing_names_cases_by_their_folders(tmp_path):
    touch(tmp_path, "p1/t1.nii.gz", "p2/visit 1/t1.nii.gz", ".cache/a.png")
    (tmp_path / "p1" / "up").symlink_to(tmp_path)
    assert [case.name for case in list_cases(tmp_path, recursive=True)] == [
        "p1/t1",
        "p2/visit 1/t1",
    ]
    with pytest.raises(sp.InputError, match="--recursive"):
        list_cases(tmp_path)


def test_two_inputs_never_share_a_name(tmp_path):
    with pytest.raises(sp.InputError, match="both the case"):
        list_cases(touch(tmp_path, "A.jpg", "a.png"))


def test_channel_files_are_one_case_only_in_nnunet_folders(tmp_path):
    for channel in 0, 1:
        for folder in "imagesTr", "film":
            values = np.full((4, 5, 6), channel, np.uint8)
            sp.write_image(tmp_path / folder / f"k_001_000{channel}.nii.gz", sp.Image(values))
    sp.write_image(tmp_path / "labelsTr/k_001.nii.gz", sp.Image(np.triu(values)))
    (example,) = load_examples(tmp_path / "labelsTr", tmp_path / "imagesTr")
    assert (example.name, example.image.array[0, 0, 0].tolist()) == ("k_001", [0, 1])
    assert len(list_cases(tmp_path / "film")) == 2
    assert len(list_cases(tmp_path / "film", options=ReadOptions(channel_files=True))) == 1
    with pytest.raises(sp.InputError, match="leave one out"):
        list_cases(touch(tmp_path / "imagesTr", "k_001_0003.nii.gz"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("separator", ",;\t")
def test_groups_are_read_as_spreadsheets_save_them(encoding, separator, tmp_path):
    text = "||\r\nCase| GROUP |Subject\r\nÉté.png|Left|1\r\n||\r\n\r\n7|left\r\n"
    (tmp_path / "a.csv").write_bytes(text.replace("|", separator).encode(encoding))
    found = groups_of(tmp_path / "a.csv", ["007", "été_mask"])
    assert found == [Membership("Left", None), Membership("Left", "1")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,group\na,b", "no column 'case'"),
        ("case,age\na,3", "no column 'group'"),
        ("case,group\n", "no row"),
        ("case,group\na,x\nA,y", "two rows for 'A'"),
        ("case,group\n,x", "no case"),
        ("PK\x03\x04", "workbook"),
    ],
)
def test_a_bad_table_gets_its_cause(text, cause, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(sp.InputError, match=cause):
        read_groups(tmp_path / "a.csv")
