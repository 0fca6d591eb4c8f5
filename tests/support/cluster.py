"""A test's own view of a real API server. It shares no code with the client under test."""

import contextlib
import json
import os
import subprocess

import requests

from cotenant.api import keys
from cotenant.sandbox.control_plane import ETCD_CLIENT_URL
from cotenant.sandbox.tools import ensure_tools
from tests.support.waiting import eventually

PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "json": "application/json-patch+json",
    "apply": "application/apply-patch+yaml",
}


class Refused(AssertionError):
    def __init__(self, code, message):
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message


class Cluster:
    """Kinds go by name ("Pod"). The administrator makes the calls, unless there is a `token`."""

    namespace = keys.DEFAULT_NAMESPACE

    def __init__(self, plane, *, token=None):
        self.plane = plane
        self.url = plane.url
        self.kubeconfig = plane.kubeconfig
        self.warnings = []  # Of the last call.
        self._resources = {}
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.verify = str(plane.directory / "ca.crt")
        if token:
            self._session.headers["Authorization"] = f"Bearer {token}"
        else:
            self._session.cert = (str(plane.directory / "admin.crt"), str(plane.directory / "admin.key"))

    def request(self, method, path, body=None, *, content_type="application/json", **params):
        response = self._session.request(
            method,
            self.url + path,
            params=params,
            data=None if body is None else json.dumps(body),
            headers={"Content-Type": content_type},
            timeout=60,
        )
        self.warnings = response.raw.headers.getlist("Warning")
        is_json = response.headers.get("Content-Type", "").startswith("application/json")
        if not response.ok:
            raise Refused(response.status_code, response.json()["message"] if is_json else response.text)
        return response.json() if is_json else response.text

    def path(self, kind, name=None, namespace=None, subresource=None):
        if kind not in self._resources:
            eventually(lambda: self.discover()[kind])
        prefix, resource = self._resources[kind]
        if resource["namespaced"] and (name or namespace):
            prefix += f"/namespaces/{namespace or 'default'}"
        return "/".join(part for part in (prefix, resource["name"], name, subresource) if part)

    def discover(self):
        """Return the URL prefix and the description of each kind that is served now."""
        groups = [
            group["preferredVersion"]["groupVersion"] for group in self.request("GET", "/apis")["groups"]
        ]
        found = {}
        for prefix in [*(f"/apis/{group}" for group in groups), "/api/v1"]:
            try:
                resources = self.request("GET", prefix)["resources"]
            except Refused:
                continue  # Its last CRD has just been deleted.
            found |= {each["kind"]: (prefix, each) for each in resources if "/" not in each["name"]}
        self._resources |= found
        return found

    def get(self, kind, name, *, namespace=None):
        return self.request("GET", self.path(kind, name, namespace))

    def find(self, kind, name, *, namespace=None):
        """Return the object, or None."""
        try:
            return self.get(kind, name, namespace=namespace)
        except Refused as refusal:
            if refusal.code != 404:
                raise
            return None

    def list(self, kind, *, namespace=None, **params):
        return self.request("GET", self.path(kind, None, namespace), **params)["items"]

    def create(self, obj, **params):
        path = self.path(obj["kind"], None, obj["metadata"].get("namespace", "default"))
        return self.request("POST", path, obj, **params)

    def replace(self, obj, *, subresource=None, **params):
        path = self.path(obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace"), subresource)
        return self.request("PUT", path, obj, **params)

    def patch(self, kind, name, patch, *, namespace=None, subresource=None, type="merge", **params):
        path = self.path(kind, name, namespace, subresource)
        return self.request("PATCH", path, patch, content_type=PATCH_TYPES[type], **params)

    def apply(self, obj, *, field_manager="test", subresource=None, **params):
        return self.patch(
            obj["kind"],
            obj["metadata"]["name"],
            obj,
            namespace=obj["metadata"].get("namespace"),
            subresource=subresource,
            type="apply",
            fieldManager=field_manager,
            force="true",
            **params,
        )

    def delete(self, kind, name, *, namespace=None):
        """Delete at once: no kubelet would end a pod's grace period."""
        options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        return self.request("DELETE", self.path(kind, name, namespace), options)

    def token(self, account, *, namespace=None, bound_to=None):
        """Return a service account's token. `bound_to` is a Pod, a Node or a Secret."""
        spec = {"expirationSeconds": 86400}
        if bound_to:
            name = bound_to["metadata"]["name"]
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": bound_to["kind"], "name": name}
        path = self.path("ServiceAccount", account, namespace or self.namespace, "token")
        return self.request("POST", path, {"spec": spec})["status"]["token"]

    @contextlib.contextmanager
    def down_and_compacted(self, revision):
        """Kill the API server, drop etcd's history up to `revision`, and start the server at the end."""
        self.plane.kill_apiserver()
        try:
            flags = (f"--endpoints={ETCD_CLIENT_URL}", "--dial-timeout=60s", "--command-timeout=60s")
            command = [ensure_tools() / "etcdctl", *flags, "compact", revision]
            subprocess.run(command, cwd=self.plane.directory, check=True)
            yield
        finally:
            self.plane.start_apiserver()
            self.plane.wait_ready()

    def kubectl(self, *arguments, stdin="", check=True, env=None):
        """Run kubectl, and return the CompletedProcess. `stdin` is text or an object."""
        return self._run("kubectl", arguments, stdin, check, env)

    def helm(self, *arguments, stdin="", check=True, env=None):
        return self._run("helm", arguments, stdin, check, env)

    def environment(self):
        """Return the variables under which kubectl and helm are in PATH and talk to this cluster alone."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("HELM_")}
        return inherited | {
            "PATH": f"{ensure_tools()}{os.pathsep}{os.environ['PATH']}",
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.plane.directory / "kubectl-cache"),
        }

    def _run(self, program, arguments, stdin, check, env):
        done = subprocess.run(
            [ensure_tools() / program, *map(str, arguments)],
            input=stdin if isinstance(stdin, str) else json.dumps(stdin),
            env=self.environment() | (env or {}),
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0 or not check, done.stderr
        return done
