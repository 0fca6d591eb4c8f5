import pytest

from cotenant.api.protobuf import message_classes

TYPES = message_classes(
    "test",
    {
        "Pod": {
            "name": (1, "string"),
            "pod_labels": (2, "map<string, string>"),
            "ports": (3, "repeated Port"),
        },
        "Port": {"number": (1, "optional int32"), "weight": (2, "int64")},
    },
)


def test_scalars_maps_and_lists_have_their_wire_form():
    pod = TYPES["Pod"](name="a", pod_labels={"k": "v"}, ports=[{"number": 80}])
    assert pod.SerializeToString() == b"\x0a\x01a\x12\x06\x0a\x01k\x12\x01v\x1a\x02\x08\x50"


def test_only_an_optional_field_tells_zero_from_absent():
    assert TYPES["Port"](number=0, weight=0).SerializeToString() == b"\x08\x00"
    assert not TYPES["Port"].FromString(b"").HasField("number")


def test_fields_that_the_schema_lacks_are_skipped():
    assert TYPES["Pod"].FromString(b"\x4a\x03new\x0a\x01a").name == "a"


@pytest.mark.parametrize("declared", ["required string", "Missing"])
def test_a_mistake_in_a_schema_is_found_when_it_is_built(declared):
    with pytest.raises((ValueError, TypeError), match=declared):
        message_classes("test", {"Pod": {"name": (1, declared)}})
