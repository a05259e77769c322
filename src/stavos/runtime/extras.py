"""Optional dependencies."""

from importlib.util import find_spec

from stavos.errors import InputError

_MODULES = {"torch": "torchvision", "ray": "ray", "postgres": "psycopg", "s3": "boto3"}


def require_extra(extra: str, purpose: str) -> None:
    if find_spec(_MODULES[extra]) is None:
        raise InputError(f'{purpose} needs the [{extra}] extra: pip install ".[{extra}]"')
