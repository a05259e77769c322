"""Faults that are not bugs. Each message is one line that a user can act on."""


class StavosError(Exception):
    #: The name of the gRPC status code that carries this error.
    code = "INTERNAL"


class InputError(StavosError, ValueError):
    """Bad input or usage."""

    code = "INVALID_ARGUMENT"


class NotFoundError(InputError):
    code = "NOT_FOUND"


class NotConfiguredError(InputError):
    code = "FAILED_PRECONDITION"


class AlreadyExistsError(InputError):
    code = "ALREADY_EXISTS"


class DeniedError(InputError):
    code = "PERMISSION_DENIED"


class UnauthenticatedError(InputError):
    code = "UNAUTHENTICATED"


class OverloadedError(StavosError):
    """A full queue or disk. The work was not started."""

    code = "RESOURCE_EXHAUSTED"


class UnavailableError(StavosError):
    code = "UNAVAILABLE"


class DeadlineError(StavosError):
    code = "DEADLINE_EXCEEDED"


class CancelledError(StavosError):
    code = "CANCELLED"


def error_for(code: str, message: str) -> StavosError:
    kinds = (*StavosError.__subclasses__(), *InputError.__subclasses__())
    return next((kind for kind in kinds if kind.code == code), StavosError)(message)
