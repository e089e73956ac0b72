"""What /metrics reports. No label takes its value from a request's text."""

from prometheus_client import Counter, Gauge, Histogram

REQUESTS = Counter("nextlike_requests", "Requests answered.", ["route", "status"])
SECONDS = Histogram(
    "nextlike_request_seconds",
    "From a request's head to its answer.",
    ["route"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
)
WAITING = Gauge(
    "nextlike_waiting_requests", "Requests queued or being answered.", ["lane"], multiprocess_mode="livesum"
)
BATCH_SIZE = Histogram("nextlike_batch_size", "Requests answered by one call.", buckets=(1, 2, 4, 8, 16, 32))
SWAPS = Counter("nextlike_model_swaps", "Changes of the model file.", ["result"])
STALE = Gauge(
    "nextlike_model_stale", "1 while the model file is bad and an earlier model answers.", multiprocess_mode="max"
)
MODIFIED = Gauge(
    "nextlike_model_modified_timestamp_seconds",
    "When the file of the model in use was written.",
    multiprocess_mode="max",
)
EVENTS = Counter("nextlike_stored_events", "Events stored, without retries.")
STORE_LOST = Gauge("nextlike_store_unavailable", "1 while the store cannot be read.", multiprocess_mode="max")
