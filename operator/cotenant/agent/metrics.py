"""The metrics that belong to no one feature."""

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.0005, 0.002, 0.01, 0.05, 0.25, 1.0, 5.0)

NRI_CONNECTED = Gauge("cotenant_agent_nri_connected", "1 while the runtime calls the agent's plugin.")
NRI_DISCONNECTS = Counter("cotenant_agent_nri_disconnects", "Times that a working NRI connection was lost.")
NRI_CALL_SECONDS = Histogram(
    "cotenant_agent_nri_call_seconds", "Time taken to answer the runtime.", ["call"], buckets=_SECONDS
)
ROUND_SECONDS = Histogram(
    "cotenant_agent_round_seconds", "Time taken by a pass over the node.", buckets=_SECONDS
)
DRIFT = Counter("cotenant_agent_drift", "Times that somebody else overwrote one of our values.", ["file"])
WRITE_FAILURES = Counter("cotenant_agent_write_failures", "Writes that the kernel refused.", ["file"])
DIFFERENCES = Gauge(
    "cotenant_agent_differences", "While only observing: values that the agent would change.", ["file"]
)
