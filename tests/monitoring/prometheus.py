"""A real Prometheus, set up from the chart's PodMonitor and PrometheusRule as its operator would."""

import re
import shutil

import pytest
import requests
import yaml

from cotenant.sandbox.children import LOOPBACK, free_port
from tests.support import debian
from tests.support.processes import render

ALL_ON = {"monitoring": {"podMonitor": True, "alerts": True, "dashboard": True}}


def program(name):
    """Return prometheus or promtool. conda-forge has no promtool, so both come from Debian."""
    if debian.can_unpack():
        return debian.unpacked("prometheus", "promtool") / "usr/bin" / name
    return shutil.which(name) or pytest.skip(f"{name} is not in PATH, and there is no apt to fetch Debian's")


def rendered(kind, values=None):
    objects = render("ours", ALL_ON | (values or {})).objects
    (found,) = (obj for obj in objects if obj["kind"] == kind and "monitoring" in str(obj["metadata"]))
    return found


def write_rules(directory):
    path = directory / "rules.yaml"
    path.write_text(yaml.safe_dump(rendered("PrometheusRule")["spec"]))
    return path


class Prometheus:
    """`ports` has each process's health port. They stand in for the pods that Prometheus would discover."""

    def __init__(self, children, directory, ports, *, node):
        (endpoint,) = rendered("PodMonitor")["spec"]["podMetricsEndpoints"]
        job = {
            "job_name": "podMonitor/ours/cotenant/0",
            "honor_labels": endpoint["honorLabels"],
            "relabel_configs": [
                {re.sub("([A-Z])", r"_\1", field).lower(): value for field, value in rule.items()}
                for rule in endpoint["relabelings"]
            ],
            "static_configs": [
                {
                    "targets": [f"{LOOPBACK}:{port}"],
                    "labels": {
                        "__meta_kubernetes_pod_label_app_kubernetes_io_component": name,
                        "__meta_kubernetes_pod_node_name": node,
                    },
                }
                for name, port in ports.items()
            ],
        }
        config = {
            "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
            "rule_files": [str(write_rules(directory))],
            "scrape_configs": [job],
        }
        (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
        self._address = f"{LOOPBACK}:{free_port()}"
        self._session = requests.Session()
        self._session.trust_env = False
        command = [
            program("prometheus"),
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={self._address}",
        ]
        children.start("prometheus", command, directory=directory).wait_until(self._is_ready)

    def get(self, path, **params):
        response = self._session.get(f"http://{self._address}/api/v1/{path}", params=params, timeout=60)
        assert response.ok, response.text
        return response.json()["data"]

    def query(self, expression):
        """Return each series' labels and value."""
        return [
            (each["metric"], float(each["value"][1]))
            for each in self.get("query", query=expression)["result"]
        ]

    def _is_ready(self):
        try:
            return self._session.get(f"http://{self._address}/-/ready", timeout=5).ok
        except requests.RequestException:
            return False
