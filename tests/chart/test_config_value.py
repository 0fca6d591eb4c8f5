"""The value `config`, with the real Helm: setting, changing and unsetting it loses nothing of the user's."""

import json

import pytest

from cotenant.api import keys
from cotenant.sandbox.release import chart_path
from tests.chart.releases import NAMESPACE, uninstall
from tests.support import objects

LENDING, BURST, QOS = "colocation-config", "cpu-burst-config", "resource-qos-config"
BURST_TEXT = '# {{ Not a template }} "é" <a>\nclusterStrategy:\n  policy: auto  \n\n'
QOS_TEXT = '{"clusterStrategy": {"lsClass": {"memoryQOS": {"enable": true}}}}'


def release(cluster, config, *flags, check=True):
    values = {"webhook": {"enabled": False}, "fleet": {"enabled": False}, "agent": {"enabled": False}}
    arguments = ("upgrade", "--install", "cotenant", chart_path(), "-n", NAMESPACE, "--create-namespace")
    stdin = values | ({"config": config} if config else {})
    return cluster.helm(*arguments, "--reset-values", "--values=-", *flags, stdin=stdin, check=check)


def held(cluster):
    return cluster.get("ConfigMap", keys.CONFIG_MAP, namespace=NAMESPACE).get("data", {})


def edit(cluster, data):
    patch = {"data": data}
    cluster.patch("ConfigMap", keys.CONFIG_MAP, patch, namespace=NAMESPACE, fieldManager="kubectl-edit")


def test_the_value_changes_its_own_keys_and_unsetting_it_keeps_them(member):
    release(member, None)
    edit(member, {QOS: QOS_TEXT})
    release(member, {LENDING: {"enable": True, "degradeTimeMinutes": 20_000_000}, BURST: "{}"})
    assert '"degradeTimeMinutes": 20000000' in held(member)[LENDING]

    release(member, {BURST: BURST_TEXT, LENDING: None})
    everything = {QOS: QOS_TEXT, BURST: BURST_TEXT}
    assert held(member) == everything
    release(member, None, "--force-conflicts")
    assert held(member) == everything

    # What was left is the user's from then on, also when the value returns with other keys.
    release(member, {LENDING: "{}"})
    assert held(member) == everything | {LENDING: "{}"}
    uninstall(member, "--no-hooks")
    edit(member, {BURST: None})
    release(member, {"system-config": "{}"})
    assert held(member) == {QOS: QOS_TEXT, LENDING: "{}", "system-config": "{}"}


def test_an_edit_is_never_overwritten_and_can_be_copied_into_the_value(member):
    release(member, {QOS: {}, BURST: "{}"})
    edit(member, {QOS: QOS_TEXT})
    refused = release(member, {QOS: {}, BURST: BURST_TEXT}, "--force-conflicts", check=False)
    assert f"config.{QOS}: the ConfigMap slo-controller-config holds an edit" in refused.stderr
    assert held(member) == {QOS: QOS_TEXT, BURST: "{}"}

    release(member, {QOS: json.loads(QOS_TEXT), BURST: BURST_TEXT})
    assert held(member) == {QOS: QOS_TEXT, BURST: BURST_TEXT}
    member.helm("rollback", "cotenant", "2", "-n", NAMESPACE)
    edit(member, {BURST: "clusterStrategy: {}"})
    release(member, None, "--force-conflicts")
    assert held(member) == {QOS: QOS_TEXT, BURST: "clusterStrategy: {}"}


def test_a_config_map_that_was_replaced_without_its_annotations_outlives_upgrades(member):
    mine = {QOS: QOS_TEXT, BURST: "{}"}

    def replace_and_upgrade(*flags):
        member.replace(objects.config_map(mine, namespace=NAMESPACE), fieldManager="kubectl-replace")
        release(member, None, *flags)
        assert held(member) == mine

    release(member, {BURST: "{}"})
    replace_and_upgrade()
    member.kubectl("annotate", "priorityclass", "cotenant", "cotenant.dev/has-config-map-")  # As at first.
    replace_and_upgrade()
    replace_and_upgrade("--set=createConfigMap=false")
    release(member, None, "--set=createConfigMap=false")
    assert (
        "templates/configmap.yaml" not in member.helm("get", "manifest", "cotenant", "-n", NAMESPACE).stdout
    )
    replace_and_upgrade()


def test_a_rollback_takes_back_only_what_the_value_supplied(member):
    release(member, None)
    edit(member, {QOS: QOS_TEXT})
    release(member, {QOS: QOS_TEXT, BURST: "{}"})
    member.helm("rollback", "cotenant", "1", "-n", NAMESPACE)
    assert held(member) == {QOS: QOS_TEXT}


@pytest.mark.parametrize("owner", [None, "koordinator"])
def test_it_takes_over_a_users_config_map_whole_and_never_another_releases(member, owner):
    member.create(objects.namespace(NAMESPACE))
    theirs = objects.config_map({QOS: QOS_TEXT}, namespace=NAMESPACE)
    theirs["metadata"]["annotations"] = {"meta.helm.sh/release-name": owner} if owner else {}
    member.apply(theirs, field_manager="helm" if owner else "kubectl")
    done = release(member, {BURST: "{}"}, "--take-ownership", "--force-conflicts", check=False)
    assert ('belongs to the release "koordinator"' in done.stderr) == bool(owner)
    assert held(member) == {QOS: QOS_TEXT} | ({} if owner else {BURST: "{}"})
