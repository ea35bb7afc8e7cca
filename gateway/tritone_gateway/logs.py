"""Logs as JSON lines. Nothing that a caller sent or said belongs in them."""

import json
import logging
from datetime import UTC, datetime

_logger = logging.getLogger("tritone_gateway")


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **{
                key: each for key, each in getattr(record, "fields", {}).items() if each is not None
            },
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    # Below warnings, uvicorn logs addresses with their queries, which may hold a key.
    # The form parser quotes what a caller sent.
    levels = {
        "uvicorn": "WARNING",
        "asyncio": "ERROR",
        "websockets": "ERROR",
        "dbos": "WARNING",
        "python_multipart": "CRITICAL",
    }
    for name, least in (levels | {"tritone_gateway": level.upper()}).items():
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(least)


def info(event: str, **fields: object) -> None:
    _logger.info(event, extra={"fields": fields})


def warning(event: str, **fields: object) -> None:
    _logger.warning(event, extra={"fields": fields})


def exception(event: str, **fields: object) -> None:
    _logger.exception(event, extra={"fields": fields})
