"""Read a stored result back."""

import json
from dataclasses import fields
from typing import Any

from stavos.results import Flag, Status, Summary


def read_summary(content: bytes) -> Summary:
    """From summary.json. A field that its release did not have was not measured."""
    saved = json.loads(content)
    values: dict[str, Any] = {field.name: saved.get(field.name) for field in fields(Summary)}
    values |= {"status": Status(saved["status"]), "flags": tuple(map(Flag, saved["flags"]))}
    return Summary(**values)
