import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotenant.kube.errors import BadResponse, Expired
from cotenant.kube.json_decoder import JsonDecoder
from cotenant.kube.protobuf_decoder import ProtobufDecoder, SlimKind
from tests.kube import wire

PODS = [
    {"kind": "Pod", "metadata": {"name": name, "namespace": "ns", "uid": "u" * size, "resourceVersion": "7"}}
    for name, size in [("a", 1), ("b", 150), ("c", 2)]
]
KEYS = ["ns/a", "ns/b", "ns/c"]
PROTOBUF = ProtobufDecoder(
    SlimKind("Pod", {"Pod": {"metadata": (1, "Metadata")}}), lambda pod: pod.metadata.name
)
JSON = JsonDecoder(lambda pod: pod["metadata"]["name"])
JSON_EVENTS = [
    *(("ADDED", pod) for pod in PODS),
    ("ERROR", {"status": "Failure", "code": 410, "message": "old"}),
]
PAGES = {
    PROTOBUF: wire.page(PODS, 9, "next"),
    JSON: json.dumps({"metadata": {"resourceVersion": "9", "continue": "next"}, "items": PODS}).encode(),
}
STREAMS = {
    PROTOBUF: b"".join(wire.event("ADDED", pod) for pod in PODS) + wire.error_event(410, "old"),
    JSON: "".join(json.dumps({"type": kind, "object": obj}) + "\n" for kind, obj in JSON_EVENTS).encode(),
}
both = pytest.mark.parametrize("decoder", [PROTOBUF, JSON], ids=["protobuf", "json"])
cuts = st.lists(st.integers(0, 500), max_size=12).map(sorted)


def pieces(content, cuts):
    return [content[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def read_page(decoder, chunks):
    page = decoder.page()
    events = [event for chunk in chunks for event in page.feed(chunk)] + page.finish()
    return [key for _, key, _, _ in events], page.resource_version, page.continue_token


@both
@given(cuts=cuts)
def test_a_page_reads_the_same_however_it_is_split(decoder, cuts):
    assert read_page(decoder, pieces(PAGES[decoder], cuts)) == (KEYS, "9", "next")


@both
@given(cuts=cuts)
def test_a_watch_reads_the_same_however_it_is_split(decoder, cuts):
    buffer, seen, errors = bytearray(), [], []
    for chunk in pieces(STREAMS[decoder], cuts):
        buffer += chunk
        events, error = decoder.events(buffer)
        seen += [(kind, key, version, decoder.record(body)) for kind, key, version, body in events]
        errors += [(type(error), error.message)] if error else []
    assert seen == [("ADDED", key, "7", key[-1]) for key in KEYS]
    assert (errors, buffer) == ([(Expired, "old")], b"")


@both
def test_a_page_that_is_cut_short_never_passes_for_a_whole_one(decoder):
    envelope_tail = 4 if decoder is PROTOBUF else 0
    for size in range(len(PAGES[decoder]) - envelope_tail):
        with pytest.raises(BadResponse):
            read_page(decoder, [PAGES[decoder][:size]])


@both
@given(position=st.integers(0, 300), junk=st.binary(min_size=1, max_size=4))
def test_damaged_bytes_raise_nothing_but_bad_response(decoder, position, junk):
    def damaged(content):
        return content[:position] + junk + content[position + len(junk) :]

    with contextlib.suppress(BadResponse):
        assert len(read_page(decoder, [damaged(PAGES[decoder])])[0]) <= len(KEYS) + 1
    with contextlib.suppress(BadResponse):
        assert len(decoder.events(bytearray(damaged(STREAMS[decoder])))[0]) <= len(KEYS) + 1


def test_an_oversized_object_is_refused_before_it_has_come():
    with pytest.raises(BadResponse, match="larger than 4 MiB"):
        PROTOBUF.events(bytearray((5 << 20).to_bytes(4, "big")))
    with pytest.raises(BadResponse, match="larger than 4 MiB"):
        PROTOBUF.page().feed(wire.envelope("PodList", wire.field(2, bytes(5 << 20)))[:100])


def test_an_endless_line_is_refused():
    with pytest.raises(BadResponse, match="larger than 16 MiB"):
        JSON.events(bytearray(17 << 20))


def test_one_deeply_nested_object_hides_neither_itself_nor_the_others():
    deep = b'{"a":[' * 4900 + b'"]}\\""' + b"]}" * 4900
    odd = b'{"metadata":{"name":"odd","resourceVersion":"8"},"free":%s,"last":"[{\\\\"}' % deep
    plain = json.dumps(PODS[0]).encode()
    decoder = JsonDecoder(lambda obj: obj.get("last"))
    page = decoder.page()
    page.feed(b'{"metadata":{"resourceVersion":"9"},"items":[%s,%s]}' % (odd, plain))
    stream = b"".join(b'{"type":"ADDED","object":%s}\n' % each for each in (odd, plain))

    for events in (page.finish(), decoder.events(bytearray(stream))[0]):
        assert [(key, decoder.record(body)) for _, key, _, body in events] == [
            ("odd", "[{\\"),
            ("ns/a", None),
        ]


def test_deep_nesting_that_never_ends_is_refused():
    with pytest.raises(BadResponse):
        read_page(JSON, [b'{"metadata":{"resourceVersion":"9"},"items":[' + b"[" * 100_000])
