# One image for all processes. Any base will do that has apt, and Python 3.11 or later with pip.
ARG BASE_IMAGE=python:3.13-slim-trixie

# Static, because it runs on the node and not in this image.
FROM ${BASE_IMAGE} AS wrapper
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
COPY operator/cotenant/linux/runc_wrapper.c /
RUN cc -static -Os -s -o /runc-wrapper /runc_wrapper.c

FROM ${BASE_IMAGE} AS package
COPY . /source
# The Kubernetes client's asyncio twin is never imported, and would be a third of all that is installed.
RUN python3 -m venv --without-pip /opt/cotenant \
    && python3 -m pip --python /opt/cotenant/bin/python install --no-cache-dir --no-compile \
        --constraint /source/constraints.txt /source \
    && rm -rf /opt/cotenant/lib/python*/site-packages/kubernetes/aio

FROM ${BASE_IMAGE}
COPY --from=wrapper /runc-wrapper /usr/local/libexec/cotenant/runc-wrapper
COPY --from=package /opt/cotenant /opt/cotenant
# The pods' root is read-only, so whatever is not compiled here is compiled again at every start. That goes
# for the standard library too, which the base image ships as source only.
RUN python3 -B -m compileall -q -j 0 -x '/(idlelib|tkinter|turtledemo|test|pip)/' /opt/cotenant/lib \
    "$(python3 -B -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
ENV PATH=/opt/cotenant/bin:${PATH}
# A number, so that the kubelet can check runAsNonRoot. Only the agent's pod overrides it.
USER 65532:65532
ENTRYPOINT ["cotenant"]
