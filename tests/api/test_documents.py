import contextlib
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from cotenant.api.parsing.documents import MAX_CHARS, InvalidDocument, parse_document

ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner, max_size=3),
    max_leaves=10,
)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        pytest.param('\ufeff \r\n{"a": 1}\r\n', {"a": 1}, id="a byte-order mark and CRLF"),
        pytest.param('{"a": {"x": 1}, "a": {"y": 2}}', {"a": {"x": 1, "y": 2}}, id="duplicate objects merge"),
        pytest.param("a: {x: 1}\na: {y: 2}", {"a": {"x": 1, "y": 2}}, id="also in YAML"),
        pytest.param('{"a": 1, "a": 2}', {"a": 2}, id="the last duplicate wins"),
        pytest.param(
            "a: 065\nb: 1:30\nc: 2024-01-02",
            {"a": "065", "b": "1:30", "c": "2024-01-02"},
            id="no guessed number",
        ),
        pytest.param("on: x\n1: y", {"on": "x", "1": "y"}, id="a key keeps its spelling"),
        pytest.param(
            "a: &a {x: 1, y: 1}\nb: {<<: *a, y: 2}",
            {"a": {"x": 1, "y": 1}, "b": {"x": 1, "y": 2}},
            id="merge key",
        ),
        pytest.param("---\na: 1\n---\n", {"a": 1}, id="a trailing separator"),
        ("null", None),
    ],
)
def test_understood(text, value):
    assert parse_document(text) == value


@pytest.mark.parametrize(
    ("text", "words"),
    [
        pytest.param("{a: 1}", "invalid JSON at line 1, column 2", id="JSON is not retried as YAML"),
        pytest.param('{"a": 1} x', "Extra data", id="trailing text"),
        pytest.param('{"a": NaN}', "not a finite number", id="NaN"),
        pytest.param('{"a": 1e999}', "not a finite number", id="overflow"),
        pytest.param('{"a": "\\ud800"}', "half of a Unicode pair", id="lone surrogate"),
        pytest.param("[" + "9" * 5000 + "]", "digits", id="a huge number"),
        pytest.param("a:\n\tb: 1", "invalid YAML at line 2", id="a tab"),
        pytest.param("a: 1\n---\nb: 2", "2 YAML documents", id="two documents"),
        pytest.param("# nothing", "it is empty", id="only a comment"),
        pytest.param("---\n", "it is empty", id="only a separator"),
        pytest.param("a: !!python/name:os.getcwd ''", "invalid YAML", id="a Python tag"),
        pytest.param("a: !!binary aGk=", "type that JSON lacks", id="binary"),
        pytest.param("a: !!map x", "invalid YAML", id="a tag that does not fit"),
        pytest.param("a: !!int [1]", "invalid YAML", id="a number that is a list"),
        pytest.param("a: {{ .Values.x }}", "used as a key", id="an unrendered template"),
        pytest.param("a: *b", "line 1, column 4: the alias", id="an alias with no anchor"),
        pytest.param("a: {<<: 1}", "takes a map", id="a merge of no map"),
        pytest.param("a: !!set {x}", "type that JSON lacks", id="a set"),
        pytest.param("a: .inf", "not a finite number", id="infinity"),
        pytest.param(
            f"a: &a {'[' * 40}{']' * 40}\nb: {'[' * 40}*a{']' * 40}", "levels deep", id="deep by alias"
        ),
        pytest.param("a: &a [*a]", "holds itself", id="a cycle"),
        pytest.param(ALIAS_BOMB, "aliases stand for more", id="an alias bomb"),
        pytest.param("[" * 100_000, "levels deep", id="deep JSON"),
        pytest.param("[" * 65 + "]" * 65, "levels deep", id="just too deep"),
        pytest.param("a: " + "[" * 100_000, "levels deep", id="deep YAML"),
        pytest.param(" " * MAX_CHARS + "{}", "above the limit", id="too long"),
    ],
)
def test_refused(text, words):
    with pytest.raises(InvalidDocument, match=words):
        parse_document(text)


@pytest.mark.parametrize(
    "text",
    [
        "a: [yes, No, ~, null, '', 0, -1, +1_000, 0x1f, 0b11, 1.5, 1.0e+3, 1e3, .5, 'yes', \"1\", never]\nb:",
        "a: [!!str 1, !!int '1', !!float 1, !!null '', !!bool yes, ! 1, !!map {}, !!seq []]",
        "a: &a {x: 1}\nb: &b {x: 2, z: 2, <<: {w: 0}}\nc: {<<: [*a, *b], z: 3}\nd: {'<<': *a}",
        "&k a: &v b\n*v : *k\nc: |\n  two\n  lines\nd: >-\n  one\n  line",
    ],
)
def test_yaml_means_what_it_means_to_pyyaml(text):
    assert json.dumps(parse_document(text), sort_keys=True) == json.dumps(
        yaml.safe_load(text), sort_keys=True
    )


@given(VALUES)
def test_json_and_yaml_give_the_same(value):
    document = {"top": value}
    assert parse_document(json.dumps(document)) == parse_document(yaml.safe_dump(document)) == document


@given(
    st.lists(
        st.sampled_from(
            [*"{}[]:,&*!|>'\"-?#a1\n\0 ", "!!int ", "!!bool ", "!!float ", "<<: ", "0x", "\ud800"]
        )
    ).map("".join)
)
def test_any_text_gives_json_data_or_our_error(text):
    with contextlib.suppress(InvalidDocument):
        document = parse_document(text)
        assert json.loads(json.dumps(document, allow_nan=False)) == document
