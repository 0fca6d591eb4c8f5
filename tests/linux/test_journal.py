import contextlib
import subprocess
import sys

import pytest

from cotenant.api.node.journal import FileChange, Handover, RuntimeChange
from cotenant.linux.journal import Busy, Journal, UnreadableJournal

HANDOVER = Handover(
    "id", "pod/c", {"cpu.max": FileChange("max 100000", "1000 100000")}, {"a": RuntimeChange("1", "2")}
)
WRITER = """
import itertools, pathlib, sys
from cotenant.api.node.journal import FileChange, Handover
from cotenant.linux.journal import Journal

journal = Journal(pathlib.Path(sys.argv[1]), "boot")
for number in itertools.count():
    with journal.edit() as record:
        record.cookies[str(number)] = "x" * 1000
    journal.add(Handover(str(number), str(number), {"cpu.max": FileChange("a", "b")}, {}))
    print(number, flush=True)
"""


def opened(folder, boot="boot"):
    return contextlib.closing(Journal(folder, boot))


def test_all_that_was_noted_outlives_kill_9(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", WRITER, tmp_path], stdout=subprocess.PIPE, text=True
    ) as writer:
        noted = [writer.stdout.readline().strip() for _ in range(50)]
        with pytest.raises(Busy):
            Journal(tmp_path, "boot")
        writer.kill()
        noted += [line.strip() for line in writer.stdout if line.endswith("\n")]
    with opened(tmp_path) as journal:
        assert set(noted) <= journal.record.cookies.keys() & journal.record.files.keys()
        assert not journal.damaged


def test_a_write_that_was_cut_short_at_any_byte_loses_nothing_earlier(tmp_path):
    path = tmp_path / "journal.json"
    with opened(tmp_path) as journal:
        with journal.edit() as record:
            record.cookies["pod"] = "group"
        saved = len(path.read_bytes())
        journal.add(HANDOVER)
    whole = path.read_bytes()
    for length in range(saved, len(whole) + 1):
        path.write_bytes(whole[:length])
        (tmp_path / "journal.json.new").write_bytes(whole[: length - saved])
        with opened(tmp_path) as journal:
            assert journal.record.cookies == {"pod": "group"}
            assert bool(journal.record.files) == (length == len(whole))
            journal.add(HANDOVER)
        with opened(tmp_path) as journal:
            assert journal.record.files == {"pod/c": HANDOVER.files}


def test_a_reboot_voids_it(tmp_path):
    with opened(tmp_path) as journal:
        journal.add(HANDOVER)
    with opened(tmp_path, "next boot") as journal:
        assert (journal.record.files, journal.record.runtime) == ({}, {})
    assert list(tmp_path.iterdir()) == []


def test_the_first_format_stays_readable(tmp_path):
    (tmp_path / "journal.json").write_text(
        '{"version":1,"bootId":"boot","files":{"pod":{"memory.min":{"original":"0","value":"4096"}}}}\n'
        '{"containerId":"id","cgroup":"pod/c","files":{},"runtime":{"cpu.shares":{"original":"2","value":"8"}}}'
    )
    with opened(tmp_path) as journal:
        assert journal.record.files["pod"] == {"memory.min": FileChange("0", "4096")}
        assert journal.record.runtime["id"].files == {"cpu.shares": RuntimeChange("2", "8")}


def test_a_later_format_is_refused_and_kept(tmp_path):
    (tmp_path / "journal.json").write_text(text := '{"version":3,"bootId":"boot","files":[]}')
    with pytest.raises(UnreadableJournal, match="has version 3, and this agent reads 1 and 2"):
        Journal(tmp_path, "boot")
    assert (tmp_path / "journal.json").read_text() == text


@pytest.mark.parametrize(
    "content", [b"", b"\xff\0", b'{"version":1,"bootId":"boot","files":7}', b"[" * 100_000]
)
def test_a_damaged_one_is_set_aside(tmp_path, content):
    (tmp_path / "journal.json").write_bytes(content)
    with opened(tmp_path) as journal:
        assert journal.damaged
    assert (tmp_path / "journal.json.damaged").read_bytes() == content


def test_a_failed_save_shows_until_one_succeeds(tmp_path):
    (tmp_path / "journal.json.new").mkdir()
    with opened(tmp_path) as journal:
        journal.add(HANDOVER)
        assert "cannot save" in journal.save_error
        (tmp_path / "journal.json.new").rmdir()
        with journal.edit():
            pass
        assert journal.save_error is None
    with opened(tmp_path) as journal:
        assert journal.record.files == {"pod/c": HANDOVER.files}
