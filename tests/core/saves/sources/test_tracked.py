"""Only what `--dir` packed counts as tracked."""

import gzip

from guestyard.client.local.packing import SourceLimits, pack_folder
from guestyard.saves.sources import open_source
from guestyard.settings.files import FileSettings
from tests.core.saves.sources.archives import sh


def tracked_in(file):
    with open_source(file, file.parent / "scratch", FileSettings()) as source:
        return {member.path: member.tracked for member in source.members()}


def packed(tmp_path):
    with (tmp_path / "source.tgz").open("wb") as file:
        pack_folder(tmp_path / "app", file, SourceLimits())
    return tmp_path / "source.tgz"


def test_the_mark_covers_what_was_packed_and_nothing_that_is_appended(tmp_path):
    sh(tmp_path, "mkdir app; touch app/a .env; ln -s a app/link")
    (tmp_path / "source.tar").write_bytes(gzip.decompress(packed(tmp_path).read_bytes()))
    sh(tmp_path, "tar rf source.tar ./.env")
    assert tracked_in(tmp_path / "source.tar") == {"a": True, "link": True, ".env": False}


def test_a_packed_file_is_never_taken_for_the_litter_of_macos(tmp_path):
    sh(tmp_path, r"mkdir app; printf '\0\5\26\7' > app/._fixture")
    assert tracked_in(packed(tmp_path)) == {"._fixture": True}


def test_other_tars_with_a_global_header_are_not_tracked(tmp_path):
    sh(tmp_path, "mkdir app; touch app/a; tar cf source --format=pax --pax-option=comment=mine -C app .")
    assert tracked_in(tmp_path / "source") == {"a": False}


def test_an_empty_folder_is_still_a_source(tmp_path):
    (tmp_path / "app").mkdir()
    assert tracked_in(packed(tmp_path)) == {}
    (tmp_path / "app/only").mkdir()
    assert set(tracked_in(packed(tmp_path))) == {"only"}
