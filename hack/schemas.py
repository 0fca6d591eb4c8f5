"""Write a JSON Schema for each key of the ConfigMap, for editors."""

import json
import sys

from generated import ROOT, write_or_check

from cotenant.api.models.schema import CONFIG_MINIMUM, HINT, KIND, KNOWN_VALUES
from cotenant.api.objects import Object
from cotenant.api.parsing.validation import DURATION
from cotenant.api.quantity import QUANTITY_PATTERN
from cotenant.policy.config.config_keys import CONFIG_KEYS, ConfigKey

_QUANTITY = {"type": "string", "pattern": f"^{QUANTITY_PATTERN}$"}
_KINDS: dict[str, Object] = {
    "duration": {"type": "string", "pattern": f"^({DURATION.pattern})$"},
    "quantity": {"anyOf": [{"type": "number", "minimum": 0}, _QUANTITY]},
    "percent-or-quantity": {"anyOf": [{"type": "integer", "minimum": 0, "maximum": 100}, _QUANTITY]},
}


def editor_schema(key: ConfigKey) -> Object:
    head = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": "Generated from operator/cotenant/api by `make generate`. Do not edit.",
        "title": key.name,
    }
    return head | _for_editors(key.model.model_json_schema(ref_template="#/definitions/{model}"))


def _for_editors(schema: Object) -> Object:
    """What `check` only warns of is marked too, since an editor's mark stops nothing."""
    options = [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]
    if len(options) == 1:
        schema = options[0] | {name: value for name, value in schema.items() if name != "anyOf"}
    result = {
        name: value
        for name, value in schema.items()
        if not name.startswith((HINT, "x-kubernetes-"))
        and name not in ("title", "default", "format", "$defs")
    }
    result |= _KINDS.get(schema.get(KIND, ""), {})
    if KNOWN_VALUES in schema:
        result["enum"] = schema[KNOWN_VALUES]
    if CONFIG_MINIMUM in schema:
        result["minimum"] = schema[CONFIG_MINIMUM]
    if "properties" in schema:
        result["properties"] = {name: _for_editors(each) for name, each in schema["properties"].items()}
        result["additionalProperties"] = False
    if "items" in schema:
        result["items"] = _for_editors(schema["items"])
    if "$defs" in schema:
        result["definitions"] = {name: _for_editors(each) for name, each in schema["$defs"].items()}
    return result


if __name__ == "__main__":
    texts = {
        ROOT / "schemas" / f"{name}.schema.json": json.dumps(editor_schema(key), indent=2) + "\n"
        for name, key in CONFIG_KEYS.items()
    }
    sys.exit(write_or_check(texts, make_target="generate"))
