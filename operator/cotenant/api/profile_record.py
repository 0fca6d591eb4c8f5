"""The annotation in which a pod carries what profiles have made of it, for when it is admitted again."""

from typing import Literal

import msgspec

from cotenant.api.objects import Object, annotations_of

PROFILE_RECORD = "cotenant.dev/profiles"


class ProfileRecord(msgspec.Struct, rename="camel", frozen=True):
    version: Literal[1] = 1
    applied: frozenset[str] = frozenset()
    passed_over: frozenset[str] = frozenset()  # They lost their draw, or select only what others have set.
    translated: bool = False

    def to_text(self) -> str:
        return msgspec.json.encode(self, order="sorted").decode()


NO_RECORD = ProfileRecord()


def record_of(pod: Object) -> ProfileRecord:
    """Anyone may have written it. One that cannot be read counts as none."""
    if (text := annotations_of(pod).get(PROFILE_RECORD)) is None:
        return NO_RECORD
    try:
        return msgspec.json.decode(text, type=ProfileRecord)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return NO_RECORD
