import contextlib
import gzip
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from cotenant.api.parsing.documents import InvalidDocument
from cotenant.api.parsing.manifests import MAX_BYTES, MAX_OBJECTS, decode, parse_manifests

ONE = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one", "annotations": {"by": "Zoë\n北\n"}}}
TWO = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "two"}}
STREAM = yaml.safe_dump_all([ONE, TWO], allow_unicode=True)


def read(raw):
    return [each.object for each in parse_manifests(decode(raw), "file")]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_every_encoding_and_line_end_gives_the_same(encoding, mark, line_end):
    assert read((mark + STREAM.replace("\n", line_end)).encode(encoding)) == [ONE, TWO]


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(f"---\n# none\n---\n{STREAM}---\n", id="empty documents"),
        pytest.param(yaml.safe_dump({"kind": "List", "items": [ONE, TWO]}), id="a List"),
        pytest.param(json.dumps([ONE, {"kind": "List", "items": [TWO]}]), id="a List in an array"),
        pytest.param(
            json.dumps(
                {"kind": "PodList", "items": [ONE, {"apiVersion": "v1", "metadata": {"name": "two"}}]}
            ),
            id="a typed list gives its items their kind",
        ),
        pytest.param(json.dumps(ONE) + json.dumps(TWO), id="JSON as jq prints it"),
        pytest.param(f"{json.dumps(ONE)}\n---\n{json.dumps(TWO)}", id="JSON with separators"),
        pytest.param(f"{json.dumps(ONE)}\n---\n{yaml.safe_dump(TWO)}", id="JSON, then YAML"),
        pytest.param(
            f"\ufeff{yaml.safe_dump(ONE)}---\n\ufeff{yaml.safe_dump(TWO)}", id="joined files with marks"
        ),
    ],
)
def test_every_shape_gives_the_same(text):
    assert read(text.encode()) == [ONE, TWO]


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        pytest.param("kind: Pod\n# Zoë".encode("cp1252"), "0xeb in position 14.*as UTF-8", id="Latin-1"),
        pytest.param(STREAM.encode("utf-16")[:-1], "not Unicode text", id="cut off"),
        pytest.param(gzip.compress(b"kind: Pod"), "not Unicode text", id="compressed"),
        pytest.param(b"pod.yaml" + bytes(504), "control characters are not allowed", id="a tar header"),
        pytest.param(b"```yaml\nkind: Pod\n```", "line 1 has a Markdown fence", id="pasted from a chat"),
        pytest.param(
            "kind:\xa0Pod\nspec: {}".encode(), "line 1 has a no-break space", id="pasted from a page"
        ),
        pytest.param(b"NAME DATA AGE", "not a Kubernetes object", id="kubectl's table"),
        pytest.param(b"kind: Pod\n---\na: 1", "document 2 has no kind", id="no kind"),
        pytest.param(b"Kind: Pod", 'write "kind"', id="Kubernetes would refuse another case"),
        pytest.param(
            b"kind: Pod\nmetadata: {labels: {a: true}}", "put it in quotes", id="a bare label value"
        ),
        pytest.param(b"kind: Pod\nmetadata: x", "metadata is not a map", id="metadata"),
        pytest.param(b'{"kind": "Pod"}\n{"kind" "Pod"}', "JSON at line 2", id="the second JSON value"),
        pytest.param(b'{"kind": "Pod"}\n---\na:\n\tb: 1', "YAML at line 4", id="lines count from the top"),
        pytest.param(b"#" * (MAX_BYTES + 1), "limit of 16 MiB", id="too large"),
        pytest.param(b'{"kind": "Pod"}' * (MAX_OBJECTS + 1), "more than 20000 objects", id="too many"),
        pytest.param(b"[" * 100_000, "levels deep", id="too deep"),
    ],
)
def test_refused(raw, words):
    with pytest.raises(InvalidDocument, match=words):
        read(raw)


PIECES = [b"kind: ", b"List", b"items: ", b"metadata: ", b"labels: ", b"\n", b"  ", b"---", b"- ", b"a"]


@given(st.lists(st.sampled_from(PIECES) | st.sampled_from([bytes([b]) for b in b"{}[]\0\xff\xfe1"])))
def test_any_bytes_give_objects_or_our_error(pieces):
    with contextlib.suppress(InvalidDocument):
        assert all(isinstance(obj["metadata"], dict) and obj["kind"] for obj in read(b"".join(pieces)))
