"""The workflow that tries a job's callback once, and queues the next try if it must."""

import json
import random
from dataclasses import replace
from http import HTTPStatus

from tritone_common.protocol.errors import TritoneError
from tritone_gateway import logs
from tritone_gateway.jobs import metrics
from tritone_gateway.jobs.store import Job, microseconds
from tritone_gateway.jobs.workplace import Workplace

PATIENCE_HOURS = 72  # as Standard Webhooks advises

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 2, 3_600


def deliver(place: Workplace, id: str, tries: int) -> None:
    """`tries` have failed so far."""
    job = place.persist(id, lambda: place.store.get(id))
    if job and job.callback == "pending":
        answer = place.persist(id, lambda: _post(place, id))
        pause = min(_FIRST_PAUSE_S << min(tries, 16), _LONGEST_PAUSE_S) * random.uniform(0.5, 1)
        outcome = _outcome(answer, job, pause, place.settings.jobs_keep_hours)
        metrics.CALLBACKS.labels(outcome).inc()
        if outcome != "delivered":
            logs.warning(f"job's callback {outcome}", job=id, key=job.key_name, answer=answer)
        if outcome == "retried":
            return place.persist(id, lambda: place.store.retry_callback(job, tries + 1, pause))
        place.persist(id, lambda: place.store.end_callback(job, outcome))
    return place.persist(id, lambda: place.tidy(id))


def _outcome(answer: int | str, job: Job, pause: float, keep_hours: float) -> str:
    if isinstance(answer, int) and 200 <= answer < 300:
        return "delivered"
    hours = ((microseconds() - (job.finished or 0)) / 1e6 + pause) / 3600
    is_over = answer == HTTPStatus.GONE or hours > min(PATIENCE_HOURS, keep_hours)
    return "lost" if is_over else "retried"


def _post(place: Workplace, id: str) -> int | str:
    """Returns the reply's status, or else why there was none."""
    if not (job := place.store.get(id)):
        return HTTPStatus.GONE
    try:
        request = place.folder[id].request()
        url = place.sender.allowed.check("callback", request.callback or "")
        if request.dialect == "native":
            described = replace(job, callback=None).describe(place.settings.jobs_keep_hours)
            body = json.dumps({"type": "job", **described}).encode()
        elif job.error:
            described = {"request_id": id, **request.endpoint.error_body(job.error)}
            body = json.dumps(described).encode()
        else:
            body = place.folder[id].callback.read_bytes()
    except FileNotFoundError:
        return "its files are missing"
    except TritoneError as error:  # this gateway's --allow-url is another
        return error.message
    return place.on_loop(place.sender.post(url, id, body, request.callback_method))
