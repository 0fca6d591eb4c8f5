"""The compiled wrapper, on this kernel, before a script that stands for runc and prints what it inherits."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cotenant.linux import runc_wrapper
from cotenant.linux.runc_wrapper import ANNOTATION, WrapperError, annotation_value

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="the wrapper needs a C compiler")
needs_numa = pytest.mark.skipif(not Path("/proc/self/numa_maps").exists(), reason="this kernel has no NUMA")

RUNC = """#!/bin/sh
policy=unknown
[ -e /proc/self/numa_maps ] && read -r _ policy _ </proc/self/numa_maps
printf '%s\\n' "$policy" "$@"
exit 7
"""
INTERLEAVED = {"annotations": {ANNOTATION: "3:0"}}


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    output = tmp_path_factory.mktemp("build") / "runc-wrapper"
    source = Path(runc_wrapper.__file__).with_suffix(".c")
    subprocess.run(["cc", "-Wall", "-Wextra", "-Werror", "-Os", "-o", output, source], check=True)
    return output


class Node:
    def __init__(self, root, binary):
        self.opt, self.sbin, self.bundle = root / "opt", root / "sbin", root / "bundle"
        for folder in (self.opt, self.sbin, self.bundle):
            folder.mkdir()
        (self.sbin / "runc").write_text(RUNC)
        (self.sbin / "runc").chmod(0o755)
        self.path = [self.opt, self.sbin]
        runc_wrapper.install(self.opt, binary)

    def runc(self, *arguments):
        """Look runc up in PATH, as containerd does."""
        env = {"PATH": ":".join(map(str, self.path))}
        return subprocess.run(["runc", *arguments], env=env, capture_output=True, text=True, timeout=60)

    def policy(self, spec, command="create"):
        (self.bundle / "config.json").write_bytes(
            spec if isinstance(spec, bytes) else json.dumps(spec).encode()
        )
        log = f"{self.bundle}/log.json"
        arguments = [
            "--root",
            "create",
            "--log",
            log,
            "--log-format",
            "json",
            "--systemd-cgroup",
            command,
            "id",
        ]
        done = self.runc(*arguments)
        policy, *passed = done.stdout.splitlines()
        assert (done.returncode, passed, done.stderr) == (7, arguments, "")
        return policy


@pytest.fixture
def node(tmp_path, binary):
    return Node(tmp_path, binary)


@pytest.fixture(scope="module")
def shared_node(tmp_path_factory, binary):
    return Node(tmp_path_factory.mktemp("node"), binary)


@needs_numa
@pytest.mark.parametrize("command", ["create", "exec"])
@pytest.mark.parametrize(
    ("mode", "nodes", "expected"),
    [
        (3, "0", "interleave:0"),
        (32769, "0, 1023", "prefer=static:0"),
        (4, "", "local"),
    ],
)
def test_runc_inherits_the_annotated_policy(node, command, mode, nodes, expected):
    assert node.policy({"annotations": {ANNOTATION: annotation_value(mode, nodes)}}, command) == expected


@needs_numa
@pytest.mark.parametrize("command", ["start", "update", "kill", "delete"])
def test_other_commands_get_no_policy(node, command):
    assert node.policy(INTERLEAVED, command) == "default"


@needs_numa
@pytest.mark.parametrize(
    "value",
    ["", "3", "3:", ":0", "3:0,", "3:1-0", "3:0-1024", "3:-1", "3:0x", "65539:0", "99:0", "3:" + "9" * 99, 3],
)
def test_a_bad_value_still_starts_the_container(node, value):
    assert node.policy({"annotations": {ANNOTATION: value}}) == "default"


@needs_numa
@pytest.mark.parametrize(
    "spec",
    [
        pytest.param(b"", id="empty"),
        pytest.param(b'{"a": "\\', id="cut in an escape"),
        pytest.param(b'{"a": ' + b"[" * 1_000_000, id="deep"),
        pytest.param({"linux": INTERLEAVED}, id="annotations of another level"),
        pytest.param({"process": {"args": [json.dumps(INTERLEAVED)]}}, id="text in an argument"),
        pytest.param({"annotations": {ANNOTATION + "x": "3:0"}}, id="a longer key"),
    ],
)
def test_only_the_specs_own_annotation_counts(node, spec):
    assert node.policy(spec) == "default"


TEXT = st.text('"\\{}[],: aé\n', max_size=8) | st.sampled_from([ANNOTATION, "annotations", "4:"])
JSON = st.recursive(
    st.none() | st.integers() | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=12,
)


@needs_numa
@settings(max_examples=60, deadline=None)
@given(
    members=st.dictionaries(TEXT, JSON), others=st.dictionaries(TEXT, TEXT), indent=st.sampled_from([None, 1])
)
def test_the_annotation_is_found_among_any_json(shared_node, members, others, indent):
    spec = {**members, "annotations": {**others, ANNOTATION: "3:0"}}
    assert shared_node.policy(json.dumps(spec, indent=indent).encode()) == "interleave:0"


@pytest.mark.parametrize(
    "arguments", [[], ["--version"], ["--log"], ["--log", "/missing/log.json", "create"]]
)
def test_any_command_line_reaches_runc(node, arguments):
    assert node.runc(*arguments).stdout.splitlines()[1:] == arguments


def test_two_wrappers_do_not_call_each_other_for_ever(node, binary):
    runc_wrapper.install(node.bundle, binary)
    node.path = [node.opt, node.opt, node.bundle, node.sbin]
    assert node.runc("list").returncode == 7


def test_a_missing_runc_is_named(node):
    node.path = [node.opt]
    done = node.runc("list")
    assert done.returncode == 127
    assert "no other runc in PATH" in done.stderr


def test_removal_leaves_nothing_and_runc_still_runs(node):
    assert runc_wrapper.is_installed(node.opt)
    for _ in range(2):
        runc_wrapper.remove(node.opt)
    assert os.listdir(node.opt) == []
    assert node.runc("list").returncode == 7


def test_install_replaces_only_an_older_wrapper(node, binary, tmp_path):
    inode = (node.opt / "runc").stat().st_ino
    runc_wrapper.install(node.opt, binary)
    assert (node.opt / "runc").stat().st_ino == inode

    (tmp_path / "newer").write_bytes(binary.read_bytes() + b"newer")
    runc_wrapper.install(node.opt, tmp_path / "newer")
    assert (node.opt / "runc").read_bytes().endswith(b"newer")


def test_somebody_elses_runc_is_neither_replaced_nor_removed(node, binary):
    with pytest.raises(WrapperError, match="is not Cotenant's"):
        runc_wrapper.install(node.sbin, binary)
    runc_wrapper.remove(node.sbin)
    assert (node.sbin / "runc").read_text() == RUNC


@pytest.mark.parametrize("content", [b"\x7fELF for another CPU", b"#!/bin/sh\n"])
def test_a_binary_that_does_not_run_is_never_put_in_place(node, binary, tmp_path, content):
    (tmp_path / "broken").write_bytes(content)
    with pytest.raises(WrapperError):
        runc_wrapper.install(node.opt, tmp_path / "broken")
    assert os.listdir(node.opt) == ["runc"]
    assert (node.opt / "runc").read_bytes() == binary.read_bytes()
