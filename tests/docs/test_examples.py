"""The manual's examples do what it says. `pages.py` tells how to mark one that is meant to fail."""

import os
import re
import subprocess

import pytest
import yaml

from cotenant.api import keys
from cotenant.inspection.config_files import read_config
from cotenant.policy.config.config_keys import CONFIG_KEYS
from tests.docs.pages import BLOCKS, PAGES, ROOT, Block
from tests.support import objects
from tests.support.cluster import Refused
from tests.support.commands import COTENANT

_OFFLINE = re.compile(r"cotenant (check |explain (-o \w+ )?-f |--version)")
FILES = [Block(path, 1, "yaml", path.read_text()) for path in sorted((ROOT / "examples").glob("*.yaml"))]


def manifests_in(block):
    """A config may be shown as its keys alone."""
    found = []
    for text in block.documents():
        if re.search(rf"^\s*\"?(kind|{'|'.join(CONFIG_KEYS)})\"?:", text, re.MULTILINE):
            for document in filter(None, yaml.safe_load_all(text)):
                data = document.get("data", document)
                if "kind" in document:
                    found.append(document)
                elif data.keys() & CONFIG_KEYS.keys():
                    found.append(objects.config_map(data))
    return found


def is_config(manifest):
    return (manifest["kind"], manifest.get("metadata", {}).get("name")) == ("ConfigMap", keys.CONFIG_MAP)


EXAMPLES = {block: manifests_in(block) for block in (*BLOCKS, *FILES) if block.mark != "fragment"}
CONFIGS = [block for block, found in EXAMPLES.items() if any(map(is_config, found))]
OTHERS = [block for block, found in EXAMPLES.items() if not all(map(is_config, found))]
TRANSCRIPTS = [
    block
    for block in BLOCKS
    if block.language == "console"
    and block.mark != "fragment"
    and any(_OFFLINE.search(command) for command, _ in block.commands())
]


def test_examples_of_each_sort_are_found():
    assert all(any(block.page in PAGES for block in blocks) for blocks in (CONFIGS, OTHERS, TRANSCRIPTS))


@pytest.mark.parametrize("block", CONFIGS, ids=str)
def test_a_config_passes_check(block):
    config = read_config([(str(block), yaml.safe_dump_all(filter(is_config, EXAMPLES[block])))])
    outcome = "fails" if config.errors else "warns" if config.warnings else None
    assert outcome == block.mark, config.errors + config.warnings


@pytest.mark.parametrize("block", OTHERS, ids=str)
def test_a_pods_annotations_draw_no_warning(block):
    config = read_config([(str(block), yaml.safe_dump_all(EXAMPLES[block]))], pods_suffice=True)
    assert bool(config.warnings) == (block.mark == "warns"), config.warnings


@pytest.fixture(scope="module")
def admitting(module_hub, module_processes):
    """A cluster with the webhook, and with what examples refer to: a dry run stores nothing for the next."""
    module_processes.start_admission()
    manifests = [each for block in OTHERS if block.mark != "fails" for each in EXAMPLES[block]]
    namespaces = {each.get("metadata", {}).get("namespace", "default") for each in manifests}
    classes = [each for each in manifests if each["kind"] in ("RuntimeClass", "PriorityClass")]
    for each in (*map(objects.namespace, namespaces), *classes):
        module_hub.apply(each)
    return module_hub


@pytest.mark.parametrize("block", OTHERS, ids=str)
def test_a_manifest_passes_the_api_server_and_the_webhook(admitting, block):
    refusals = []
    for manifest in EXAMPLES[block]:
        send = admitting.apply if "name" in manifest["metadata"] else admitting.create
        try:
            send(manifest, dryRun="All", fieldValidation="Strict")
        except Refused as refusal:
            refusals.append(refusal.message)
    assert bool(refusals) == (block.mark == "fails"), refusals


@pytest.mark.parametrize("block", TRANSCRIPTS, ids=str)
def test_an_offline_command_prints_what_is_shown(block, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for earlier in PAGES[block.page].blocks:
        if earlier.saved_as and earlier.line < block.line:
            (tmp_path / earlier.saved_as).write_text(earlier.text)
    env = os.environ | {
        "PATH": f"{COTENANT.parent}{os.pathsep}{os.environ['PATH']}",
        "KUBECONFIG": os.devnull,
    }
    for command, shown in block.commands():
        if _OFFLINE.search(command):
            done = subprocess.run(
                ["bash", "-c", command],
                cwd=tmp_path,
                env=env,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            printed = done.stdout.decode()
            assert matches(shown, printed), f"{command} prints:\n{printed}"
            assert (done.returncode != 0) == (block.mark == "fails"), printed


def matches(shown, printed):
    """A line `...` stands for any lines. The width of a gap does not count, since it follows from those."""

    def words(line):
        return " ".join(line.split()) + "\n"

    lines = ("(.*\n)*" if line.strip() == "..." else re.escape(words(line)) for line in shown if line.strip())
    return re.fullmatch("".join(lines), "".join(words(line) for line in printed.splitlines() if line.strip()))


@pytest.mark.parametrize(
    ("shown", "same"),
    [(["a   b", "c", "d"], True), (["a b", "...", "d"], True), (["a b", "d"], False), (["...", "c"], False)],
)
def test_how_output_is_compared(shown, same):
    assert bool(matches(shown, "a b\nc\nd\n")) is same
