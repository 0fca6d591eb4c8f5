import contextlib
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from cotenant.api.errors import InvalidField
from cotenant.api.memory_policy import Flag, MemoryPolicy, Mode, policy_for, policy_key

NEW, OLD = "memory-policy.noderesource.dev", "memory-policy.nri.io"
EXAMPLE = Path(__file__).parents[2] / "examples" / "memory-policy-pod.yaml"


def parse(text):
    return policy_for({NEW: text}, "main", obj="Pod default/web")


def test_the_example_gives_the_kernels_numbers():
    annotations = yaml.safe_load(EXAMPLE.read_text())["metadata"]["annotations"]
    first, second = policy_for(annotations, "c0"), policy_for(annotations, "c1")
    assert (first.kernel_mode, first.node_list) == (32769, "1-2")
    assert (second.kernel_mode, second.node_list) == (32771, "0,3")
    assert policy_for(annotations, "c2") is None


def test_the_first_key_present_wins():
    order = [f"{NEW}/container.main", f"{OLD}/container.main", f"{NEW}/pod", f"{OLD}/pod", NEW, OLD]
    for index, key in enumerate(order):
        assert policy_key(dict.fromkeys(reversed(order[index:]), ""), "main") == key


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{mode: MPOL_BIND, nodes: 1}", MemoryPolicy(Mode.MPOL_BIND, (1,))),
        ("{mode: MPOL_BIND, nodes: 0}", MemoryPolicy(Mode.MPOL_BIND, (0,))),
        ("mode: MPOL_INTERLEAVE\nnodes: 0,2-3", MemoryPolicy(Mode.MPOL_INTERLEAVE, (0, 2, 3))),
        ('{"mode": "MPOL_PREFERRED"}', MemoryPolicy(Mode.MPOL_PREFERRED)),
        ("{mode: MPOL_LOCAL, nodes: '', note: x}", MemoryPolicy(Mode.MPOL_LOCAL, ignored_fields=("note",))),
        (
            "{mode: MPOL_DEFAULT, flags: [MPOL_F_STATIC_NODES, MPOL_F_STATIC_NODES]}",
            MemoryPolicy(Mode.MPOL_DEFAULT, flags=(Flag.MPOL_F_STATIC_NODES,)),
        ),
    ],
)
def test_valid_policies(text, expected):
    assert parse(text) == expected


def test_each_flag_has_its_kernel_bit():
    policy = parse("{mode: MPOL_BIND, nodes: 0, flags: [MPOL_F_NUMA_BALANCING, MPOL_F_RELATIVE_NODES]}")
    assert policy.kernel_mode == 2 + 16384 + 8192


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{mode: MPOL_BIND}", "field nodes: MPOL_BIND needs at least one node"),
        ("{mode: MPOL_INTERLEAVE, nodes: ''}", "field nodes: MPOL_INTERLEAVE needs"),
        ("{mode: MPOL_PREFERRED_MANY}", "field nodes: MPOL_PREFERRED_MANY needs"),
        ("{mode: MPOL_WEIGHTED_INTERLEAVE}", "field nodes: MPOL_WEIGHTED_INTERLEAVE needs"),
        ("{mode: MPOL_DEFAULT, nodes: 0}", "field nodes: MPOL_DEFAULT takes no nodes"),
        ("{mode: MPOL_LOCAL, nodes: '1'}", "field nodes: MPOL_LOCAL takes no nodes"),
        ("{mode: MPOL_BIND, nodes: 1024}", "field nodes: 1024 is above 1023"),
        ("{mode: MPOL_BIND, nodes: [0, 1]}", "field nodes: [0, 1] is neither text"),
        ("{mode: MPOL_BIND, nodes: true}", "field nodes: true is neither text"),
        ("{nodes: 0}", "field mode: it is missing"),
        ("{mode: mpol_bind, nodes: 0}", 'field mode: "mpol_bind" is not a mode'),
        ("{mode: MPOL_BIND, nodes: 0, flags: [STATIC]}", 'field flags: "STATIC" is not a flag'),
        ("{mode: MPOL_BIND, nodes: 0, flags: MPOL_F_STATIC_NODES}", "is not a list"),
        ("{mode: MPOL_BIND, nodes: 0, flags: [MPOL_F_STATIC_NODES, MPOL_F_RELATIVE_NODES]}", "exclude each"),
        ("{mode: MPOL_LOCAL, flags: [MPOL_F_STATIC_NODES]}", "this MPOL_LOCAL has none"),
        ("{mode: MPOL_PREFERRED, flags: [MPOL_F_RELATIVE_NODES]}", "this MPOL_PREFERRED has none"),
        ("{mode: MPOL_INTERLEAVE, nodes: 0, flags: [MPOL_F_NUMA_BALANCING]}", "does not work with"),
        ("", "is not one YAML map"),
        ("MPOL_BIND", "is not one YAML map"),
        ("{mode: MPOL_BIND", "invalid YAML"),
        ("{mode: MPOL_LOCAL, a: &a [1], b: [*a, *a]}", "uses a YAML alias"),
        pytest.param("[" * 100 + "]" * 100, "nested more than", id="deep"),
        pytest.param("#" * 9000, "above the limit of 8192", id="long"),
    ],
)
def test_an_invalid_policy_is_refused_with_container_and_field(text, said):
    with pytest.raises(InvalidField) as caught:
        parse(text)
    assert str(caught.value).startswith(f'Pod default/web, container "main": annotation {NEW}')
    assert said in str(caught.value)


WORDS = ["mode", "nodes", "flags", ": ", "\n", "{", "}", "[", "]", ",", "0", "-", "!!", "&", "\0", '"']


@given(st.lists(st.sampled_from([*WORDS, *Mode.__members__, *Flag.__members__]), max_size=14).map("".join))
def test_any_text_gives_a_policy_or_a_named_mistake(text):
    with contextlib.suppress(InvalidField):
        assert parse(text).mode.name in text
