import pytest

from cotenant.api.models.selector import InvalidSelector, parse_selector


def expression(operator, *values, key="pool"):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("selector", "matched"),
    [
        ({}, [True, True, True, True]),
        ({"matchLabels": {"pool": "a"}}, [False, True, False, False]),
        ({"matchLabels": {"pool": ""}}, [False, False, False, True]),
        (expression("In", "a", "b"), [False, True, True, False]),
        (expression("NotIn", "a"), [True, False, True, True]),
        (expression("Exists"), [False, True, True, True]),
        (expression("DoesNotExist"), [True, False, False, False]),
        (expression("Exists") | {"matchLabels": {"pool": "b"}}, [False, False, True, False]),
    ],
)
def test_matches(selector, matched):
    label_sets = [{}, {"pool": "a"}, {"pool": "b"}, {"pool": ""}]
    assert [parse_selector(selector).matches(labels) for labels in label_sets] == matched


@pytest.mark.parametrize(
    ("selector", "words"),
    [
        (expression("in", "a"), "not an operator"),
        (expression("In"), "has no values"),
        (expression("Exists", "a"), "has values"),
        (expression("In", "a b"), "not a label value"),
        (expression("In", "a" * 64), "not a label value"),
        (expression("Exists", key="Example.com/x"), "not a label name"),
        (expression("Exists", key=""), "not a label name"),
    ],
)
def test_refused(selector, words):
    with pytest.raises(InvalidSelector, match=words):
        parse_selector(selector)
