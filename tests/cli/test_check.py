import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from cotenant.inspection.config_files import read_config
from cotenant.policy.admission.checks import check_config_map
from cotenant.policy.config.config_keys import CONFIG_KEYS
from cotenant.policy.config.config_map import check_config
from tests.support import objects
from tests.support.commands import as_seen, cotenant, on_terminal

ROOT = Path(__file__).parents[2]
BURST, THRESHOLD = "cpu-burst-config", "resource-threshold-config"
AUTO = {"clusterStrategy": {"policy": "auto"}}
GOOD = objects.config_map({BURST: json.dumps(AUTO)})
BAD = objects.config_map(
    {
        THRESHOLD: "clusterStrategy: {enable: 'yes', cpuSupressPolicy: cpuset, cpuSuppressMinPercent: 140}",
        BURST: '{"clusterStrategy" {}}',
    }
)


def read(*documents):
    return read_config([("file.yaml", yaml.safe_dump_all(documents))])


def told(mistakes):
    return [mistake.told(with_file=False) for mistake in mistakes]


def test_a_file_saved_by_powershell_is_understood_from_standard_input():
    loud = objects.config_map({BURST: "CLUSTERSTRATEGY:\n  Policy: auto\n"})
    text = yaml.safe_dump({"kind": "List", "items": [objects.pod("other"), loud]})
    done = cotenant("check", "-f", "-", "-o", "json", stdin=text.replace("\n", "\r\n").encode("utf-16"))
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout) == {"config": {BURST: AUTO}, "errors": [], "warnings": []}


def test_every_mistake_is_named_at_once_in_the_webhooks_words():
    done = cotenant("check", "-f", "-", "-o", "json", stdin=BAD)
    result, verdict = json.loads(done.stdout), check_config_map(BAD)
    assert done.returncode == 1
    assert [(each["key"], each["path"], each["value"]) for each in result["errors"]] == [
        (THRESHOLD, "clusterStrategy.enable", "yes"),
        (THRESHOLD, "clusterStrategy.cpuSuppressMinPercent", 140),
        (BURST, "", None),
    ]
    assert result["warnings"][0]["remedy"] == 'did you mean "cpuSuppressPolicy"?'
    assert tuple(each["message"] for each in result["errors"]) == verdict.errors
    assert tuple(each["message"] for each in result["warnings"]) == verdict.warnings


def test_a_folder_and_a_missing_file_are_all_reported_by_name(tmp_path):
    (tmp_path / "bad.json").write_text(json.dumps(BAD))
    (tmp_path / "broken.yml").write_text("a:\n\tb")
    (tmp_path / "notes.txt").write_text("not read")
    done = cotenant("check", "-f", ".", "-f", "absent.yaml", cwd=tmp_path)
    assert done.returncode == 1
    assert "error: absent.yaml: no such file or directory" in done.stdout
    assert "error: broken.yml: invalid YAML at line 2" in done.stdout
    assert f"error: bad.json: {BURST}: invalid JSON" in done.stdout
    assert done.stdout.endswith("Not valid: 5 errors, 1 warning.\n")


def test_an_endless_file_is_refused():
    assert "above the limit of 16 MiB" in cotenant("check", "-f", "/dev/zero").stdout


def test_a_terminal_gets_colour_and_none_of_a_files_control_codes(tmp_path):
    path = tmp_path / "\x1b]0;name\x07.json"
    path.write_text(json.dumps(objects.config_map({BURST: '{"\\u001b[2J[blink]": 1}', "\x1b[2J": ""})))
    code, written = on_terminal("check", "-f", path)
    assert (code, "\x1b[31merror" in written) == (1, True)
    assert "\x1b[2J" not in written
    assert "\x1b]" not in written
    assert r"\u001b[2J[blink]" in as_seen(written)
    assert as_seen(written) == cotenant("check", "-f", path).stdout


@pytest.mark.parametrize(
    ("change", "words"),
    [
        pytest.param({"data": {BURST: AUTO}}, f'write "{BURST}: |"', id="a key without its bar"),
        pytest.param({"data": {BURST: None}}, "it is empty", id="a key with nothing"),
        pytest.param({"data": None, BURST: "{}"}, "below data, indented", id="a key beside data"),
        pytest.param({"data": ["x"]}, "data: it is not a map", id="data as a list"),
        pytest.param({"data": {"a b": ""}}, "cannot be a key", id="a space in a key"),
        pytest.param({"binaryData": {THRESHOLD: "e30="}}, "under binaryData", id="binaryData"),
        pytest.param({"kind": "Configmap"}, 'write "kind: ConfigMap"', id="the kind's case"),
        pytest.param({"apiVersion": None}, "apiVersion: it is missing", id="no apiVersion"),
        pytest.param({"data": {"a": "é" * 600_000}}, "limit of 1 MiB", id="the limit counts bytes"),
        pytest.param({"kind": "Secret"}, "only Secret slo-controller-config", id="no config at all"),
    ],
)
def test_what_kubernetes_would_refuse_or_ignore_is_an_error(change, words):
    (error,) = told(read(GOOD | change).errors)
    assert words in error


def test_a_dump_of_the_namespace_is_judged_by_the_config_alone():
    config = read(GOOD, BAD | {"metadata": {"name": "cotenant-last-good-config"}})
    assert (config.understood, config.errors, config.warnings) == ({BURST: AUTO}, [], [])


def test_a_misnamed_config_is_judged_and_its_name_pointed_out():
    config = read(BAD | {"metadata": {"name": "slo-controller-config-7f9c"}})
    assert len(config.errors) == 3
    assert "does not read a ConfigMap named" in told(config.warnings)[0]


def test_of_several_configs_all_are_judged_and_the_last_counts():
    config = read(BAD, GOOD)
    assert (config.data, len(config.errors)) == (GOOD["data"], 3)
    assert "the last of 2 configs" in told(config.warnings)[-1]


def test_a_file_named_as_a_key_may_hold_that_key_or_a_manifest():
    assert read_config([(f"a/{BURST}.json", json.dumps(AUTO))]).understood == {BURST: AUTO}
    assert read_config([(f"{THRESHOLD}.yaml", yaml.safe_dump(GOOD))]).understood == {BURST: AUTO}
    assert "name the file as its key" in told(read(AUTO).errors)[0]


@pytest.mark.parametrize(
    ("key", "document", "is_clean"),
    [
        (BURST, AUTO | {"nodeStrategies": [{"nodeSelector": {"matchLabels": {"a": "b"}}}]}, True),
        (BURST, {"clusterStrategy": {"policy": "autoo"}}, False),
        (BURST, {"clusterStrategy": {"cpuBurstPercent": 0}}, False),
        (BURST, {"clusterStrategy": {"polcy": "auto"}}, False),
        (THRESHOLD, {"clusterStrategy": {"enable": "true"}}, False),
        (THRESHOLD, {"clusterStrategy": {"cpuSuppressThresholdPercent": 100}}, True),
        (THRESHOLD, {"clusterStrategy": {"cpuSuppressThresholdPercent": 101}}, False),
        ("system-config", {"clusterStrategy": {"totalNetworkBandwidth": "10G"}}, True),
        ("system-config", {"clusterStrategy": {"totalNetworkBandwidth": "fast"}}, False),
        ("colocation-config", {"metricAggregatePolicy": {"durations": ["5m"]}, "extensions": {"a": 1}}, True),
        ("colocation-config", {"metricAggregatePolicy": {"durations": ["5 min"]}}, False),
        (
            "resource-qos-config",
            {"clusterStrategy": {"beClass": {"networkQOS": {"egressLimit": "5M"}}}},
            True,
        ),
        (
            "resource-qos-config",
            {"clusterStrategy": {"beClass": {"networkQOS": {"egressLimit": 101}}}},
            False,
        ),
        ("host-application-config", {"applications": [{"name": "nginx", "qos": "LS"}]}, True),
    ],
)
def test_an_editor_marks_what_check_names(key, document, is_clean):
    schema = json.loads((ROOT / f"schemas/{key}.schema.json").read_text())
    jsonschema.Draft7Validator.check_schema(schema)
    check = check_config({key: json.dumps(document)})
    assert jsonschema.Draft7Validator(schema).is_valid(document) is is_clean
    assert (not check.errors and not check.warnings) is is_clean


def test_each_key_has_a_schema():
    assert {path.name for path in (ROOT / "schemas").iterdir()} == {
        f"{key}.schema.json" for key in CONFIG_KEYS
    }
