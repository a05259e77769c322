"""Every Prometheus metric. No label takes a job's, a well's or a client's own text."""

from prometheus_client import Counter, Gauge, Histogram

from stavos.results import Status

_SECONDS = (0.005, 0.02, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)

REQUESTS = Counter("stavos_requests", "Calls answered", ["method", "code"])
REQUEST_SECONDS = Histogram(
    "stavos_request_seconds", "Time in a call", ["method"], buckets=_SECONDS
)
STAGE_SECONDS = Histogram("stavos_stage_seconds", "Time in a stage", ["stage"], buckets=_SECONDS)
FRAMES_SEGMENTED = Counter("stavos_frames_segmented", "Frames that passed through the network")
VERDICTS = Counter("stavos_verdicts", "Heart jobs ended", ["status"])
for _status in Status:  # a counter that appears with its first count hides that count from rate()
    VERDICTS.labels(_status)
JOBS_ENDED = Counter("stavos_jobs_ended", "Jobs that succeeded or failed")
RETRIES = Counter("stavos_job_retries", "Attempts that were put back in the queue")
QUEUE_DEPTH = Gauge("stavos_queue_depth", "Jobs waiting")
OLDEST_JOB_SECONDS = Gauge("stavos_oldest_job_age_seconds", "Age of the oldest job not yet ended")
SCREEN_JOBS = Gauge("stavos_screen_jobs", "Jobs of the screens in progress", ["progress"])
GPU_MEMORY_BYTES = Gauge("stavos_gpu_memory_bytes", "GPU memory that the model holds")
