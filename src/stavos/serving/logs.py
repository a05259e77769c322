"""One JSON object a line on standard error, with the id of the job in hand."""

import json
import logging
from datetime import UTC, datetime

from stavos.serving.calls import current_call

_STANDARD = {*vars(logging.makeLogRecord({})), "message"}


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            "job_id": current_call().job_id or None,
            "traceback": record.exc_info and self.formatException(record.exc_info),
            **{key: value for key, value in vars(record).items() if key not in _STANDARD},
        }
        return json.dumps({k: v for k, v in entry.items() if v is not None}, default=str)


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("stavos").setLevel(logging.INFO)
