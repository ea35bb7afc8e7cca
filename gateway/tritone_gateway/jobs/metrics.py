"""The jobs' Prometheus metrics. The gauges are of the whole store, which gateways may share."""

from prometheus_client import Counter, Gauge

JOBS = Gauge("tritone_jobs", "Jobs that have not ended", ["status"])
OLDEST = Gauge("tritone_jobs_oldest_queued_seconds", "The age of the oldest job that waits")
BYTES = Gauge("tritone_jobs_bytes", "Disk space that jobs take or have reserved")
MAX_BYTES = Gauge("tritone_jobs_max_bytes", "The limit on that")
FREE_BYTES = Gauge("tritone_jobs_free_bytes", "Free space on the disk of the jobs' folder")
STORE_UP = Gauge("tritone_jobs_store_up", "1 if this gateway's last heartbeat reached the database")
FINISHED = Counter("tritone_jobs_finished", "Jobs that have ended", ["outcome"])
RECOVERED = Counter("tritone_jobs_recovered", "Work taken over from a process that has gone")
CALLBACKS = Counter("tritone_job_callbacks", "Tries of jobs' callbacks", ["outcome"])

# A series that began at 1 would show no increase.
for _outcome in ("done", "failed", "cancelled"):
    FINISHED.labels(_outcome)
for _outcome in ("delivered", "retried", "lost"):
    CALLBACKS.labels(_outcome)
