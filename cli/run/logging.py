"""The controller's lines on standard error, as text or as JSON."""

import json
import logging
from datetime import UTC, datetime

from fleetlog.cli.text import one_line


class _Text(logging.Formatter):
    """Messages quote the cluster, which must be able neither to forge a line nor to drive the terminal."""

    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC)
        return f"{at:%Y-%m-%dT%H:%M:%SZ} {record.levelname:<7} {one_line(record.getMessage())}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": at.replace("+00:00", "Z"), "level": record.levelname, "msg": record.getMessage()}
        return json.dumps(line | getattr(record, "fields", {}))


FORMATS = {"text": _Text, "json": _Json}


def log_to_stderr(format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(FORMATS[format]())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("fleetlog").setLevel(logging.INFO)
