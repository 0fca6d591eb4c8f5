"""The manual names exactly the metrics and alerts that exist."""

import ast
import re
from pathlib import Path

import yaml

from cotenant.sandbox.release import chart_path

CHECKOUT = Path(__file__).parents[2]
TYPES = ("Counter", "Gauge", "Histogram", "Summary", "Info", "Enum")


def metrics_in_the_source():
    """Return each metric's type and labels by the name that a scrape shows."""
    found = {}
    for path in (CHECKOUT / "operator").rglob("*.py"):
        if "prometheus_client" not in path.read_text():
            continue
        for call in ast.walk(ast.parse(path.read_text())):
            if not (isinstance(call, ast.Call) and len(call.args) >= 2):
                continue
            kind = ast.unparse(call.func).removeprefix("prometheus_client.").removesuffix("MetricFamily")
            if kind in TYPES:
                name = ast.literal_eval(call.args[0])
                labels = [
                    *call.args[2:],
                    *(each.value for each in call.keywords if each.arg.startswith("label")),
                ]
                name = f"{name.removesuffix('_total')}_total" if kind == "Counter" else name
                found[name] = kind.lower(), set(ast.literal_eval(labels[0])) if labels else set()
    return found


def test_the_monitoring_page_has_each_metric_with_its_type_and_labels():
    page = (CHECKOUT / "docs" / "monitoring.md").read_text()
    rows = re.findall(r"^\| `(cotenant_\w+)` \| (\w+) \|([^|]*)\|", page, re.MULTILINE)
    documented = {name: (kind, set(re.findall(r"`(\w+)`", labels))) for name, kind, labels in rows}
    assert documented == metrics_in_the_source()


def test_no_page_alert_or_panel_names_a_metric_that_does_not_exist():
    known = metrics_in_the_source()
    for path in (*CHECKOUT.glob("docs/*.md"), *chart_path().glob("files/*.*")):
        # A name that ends in _ stands for a family.
        for name in re.findall(r"\bcotenant_\w*[a-z]\b", path.read_text()):
            assert re.sub("_(bucket|count|sum)$", "", name) in known or name in known, (path.name, name)


def test_the_monitoring_page_has_each_alert_with_its_delay_and_severity():
    groups = yaml.safe_load((chart_path() / "files" / "alerts.yaml").read_text())["groups"]
    rules = [
        (rule["alert"], rule["labels"]["severity"], rule["for"])
        for group in groups
        for rule in group["rules"]
    ]
    page = (CHECKOUT / "docs" / "monitoring.md").read_text()
    assert re.findall(r"^\| `(Cotenant\w+)` \| (\w+) \| (\w+) \|", page, re.MULTILINE) == rules
