"""The metrics of protection."""

from prometheus_client import Counter, Gauge

PRESSURE_SECONDS = Counter(
    "cotenant_agent_pressure_seconds",
    "Time for which some, or all, of a tier's tasks waited for a resource (PSI).",
    ["tier", "resource", "kind"],
)
BE_MILLICORES = Gauge(
    "cotenant_agent_be_millicores",
    "While suppression is on: the allowance of BE pods, the limit that holds them to it, and their use.",
    ["figure"],
)
RAISED_QUOTAS = Gauge("cotenant_agent_raised_quotas", "Containers whose CPU quota is above their limit.")
BACKSTOP_PODS = Gauge("cotenant_agent_backstop_pods", "BE pods whose memory the backstop bounds.")
EVICTION_REQUESTS = Counter(
    "cotenant_agent_eviction_requests", "Times that the node asked for evictions.", ["kind"]
)
SAMPLES = Counter("cotenant_agent_samples", "Rounds in which the node's use was measured.")
REPORT_FAILURES = Counter("cotenant_agent_report_failures", "Writes to the NodeMetric that failed.")
