"""Driving and reading the manager's objects."""

import json

from prometheus_client.parser import text_string_to_metric_families

from cotenant.api import keys
from tests.support import objects
from tests.support.waiting import eventually

WRITE_VERBS = {"POST", "PUT", "PATCH", "APPLY", "DELETE"}


def set_config(cluster, data):
    """Make `data` the whole ConfigMap. A value that is no text is written as JSON."""
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in data.items()}
    cluster.replace(objects.config_map(texts, namespace=cluster.namespace))


def dig(tree, dotted):
    for name in dotted.split("."):
        tree = (tree or {}).get(name)
    return tree


def wait_for_spec(cluster, name, expected):
    """Wait until the NodeSLO's spec has these values by dotted path, and return the NodeSLO."""

    def check():
        nodeslo = cluster.get("NodeSLO", name)
        assert {path: dig(nodeslo["spec"], path) for path in expected} == expected
        return nodeslo

    return eventually(check)


def event_messages(cluster, reason, about=keys.CONFIG_MAP):
    events = cluster.list("Event", fieldSelector=f"reason={reason},involvedObject.name={about}")
    return [event["message"] for event in events]


def writes_seen(cluster, *resources):
    """Return how many writes to these resources the API server has counted, refused ones too."""
    lines = [
        line
        for line in cluster.request("GET", "/metrics").splitlines()
        if line.startswith("apiserver_request_total")
    ]
    samples = [
        sample for family in text_string_to_metric_families("\n".join(lines)) for sample in family.samples
    ]
    return sum(
        s.value for s in samples if s.labels["resource"] in resources and s.labels["verb"] in WRITE_VERBS
    )
