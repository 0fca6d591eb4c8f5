"""Work inside one call of LibYAML or of a pattern, which holds the interpreter and shows in no count of lines."""

import subprocess
import sys

import pytest

from cotenant.api.parsing.documents import InvalidDocument, parse_document


def test_a_megabyte_of_colons_is_read():
    """A pattern that tried each colon anew would take over an hour, and no signal would interrupt it."""
    script = r"""
from cotenant.api.parsing.documents import parse_document
assert len(parse_document('a: !!int "' + ":" * 1_000_000 + '\\n"')["a"]) == 1_000_001
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_the_long_tags_of_keys_count_as_values():
    with pytest.raises(InvalidDocument, match="more than 500000 values"):
        parse_document(f"%TAG !a! {'a' * 100_000}\n---\n" + "!a!b key: 1\n" * 1000)
