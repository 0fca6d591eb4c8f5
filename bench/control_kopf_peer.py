"""The webhook's peer: a kopf admission handler around the same function. Takes a port, a certificate and a key."""

import sys

import kopf

from cotenant.api.objects import annotations_of
from cotenant.policy.admission.pods import prepare_pod
from cotenant.sandbox.children import LOOPBACK


@kopf.on.mutate("v1", "pods", id="mutate-pod")
async def mutate_pod(body: kopf.Body, patch: kopf.Patch, **_: object) -> None:
    patch.metadata.annotations.update(annotations_of(prepare_pod(dict(body)).pod))


def main() -> None:
    port, certificate, key = sys.argv[1:]
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.admission.server = kopf.WebhookServer(
        addr=LOOPBACK, port=int(port), certfile=certificate, pkeyfile=key
    )
    kopf.run(settings=settings, standalone=True, clusterwide=True)


if __name__ == "__main__":
    main()
