"""Running Helm and `cotenant cleanup` as a user does."""

import json
import subprocess
import sys

from cotenant.sandbox.release import chart_path

# Not the default one, which the other fixtures use.
NAMESPACE = "colocation"
KINDS = (
    *("Pod", "Deployment", "DaemonSet", "ReplicaSet", "Job", "PodTemplate", "PodDisruptionBudget"),
    *(
        "Service",
        "Secret",
        "ConfigMap",
        "Lease",
        "ResourceQuota",
        "PriorityClass",
        "CustomResourceDefinition",
    ),
    *("ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"),
    *("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"),
    *("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"),
)


def install(cluster, values=None, *flags):
    """Install or upgrade, and wait until the pods are ready."""
    arguments = ("upgrade", "--install", "cotenant", chart_path(), "-n", NAMESPACE, "--create-namespace")
    return cluster.helm(*arguments, "--wait", "--reset-values", "--values=-", *flags, stdin=values or {})


def uninstall(cluster, *flags):
    done = cluster.helm("uninstall", "cotenant", "-n", NAMESPACE, *flags)
    return done.stdout + done.stderr


def cleanup(cluster, *flags, namespace=NAMESPACE):
    """Return the exit code, and the JSON or else the error."""
    command = [sys.executable, "-m", "cotenant", "cleanup", "-n", namespace, "-o", "json", *flags]
    done = subprocess.run(command, env=cluster.environment(), capture_output=True, text=True, timeout=300)
    return done.returncode, json.loads(done.stdout) if done.stdout else done.stderr


def inventory(cluster):
    return {
        f"{kind}/{obj['metadata']['name']}"
        for kind in KINDS
        for obj in cluster.list(kind)
        if obj["metadata"].get("namespace") != "kube-system"
    }
