"""What surrounds every call: the token, a deadline, errors that leak nothing, metrics and a log."""

import errno
import hmac
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from google.protobuf import any_pb2
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from stavos.errors import CancelledError, OverloadedError, StavosError, UnauthenticatedError
from stavos.serving import metrics
from stavos.serving.calls import JOB_ID_KEY, Call, working_on

log = logging.getLogger(__name__)
#: A call that came with no deadline, or a later one, ends after this.
LONGEST_CALL_S = 3600.0


def public_error(error: Exception) -> StavosError:
    """What a client may be told. Our own faults go to the log alone."""
    if isinstance(error, StavosError):
        return error
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return OverloadedError("the server's disk is full")
    if isinstance(error, grpc.RpcError):  # raised by the stream of a client that has gone
        return CancelledError("the call was cancelled")
    log.error("fault", exc_info=error)
    return StavosError("internal error; the server's log has the cause")


class _Watch:
    """Ends a call whose client has stalled, which would otherwise hold a thread for ever."""

    def __init__(self, context: grpc.ServicerContext, stall_s: float) -> None:
        self.context, self._stall_s = context, stall_s
        self._last_s = self.due_s = time.monotonic() + LONGEST_CALL_S

    @contextmanager
    def on_client(self) -> Iterator[None]:
        self.due_s = min(time.monotonic() + self._stall_s, self._last_s)
        try:
            yield
        finally:
            self.due_s = self._last_s

    def receive(self, requests: Iterator[Any]) -> Iterator[Any]:
        while True:
            with self.on_client():
                request = next(requests, None)
            if request is None:
                break
            yield request
        # A cancelled upload can end its stream just as a finished one does. Asking once more
        # waits for gRPC to say which it was.
        next(requests, None)
        if not self.context.is_active():
            raise CancelledError("the call was cancelled")


class Guard(grpc.ServerInterceptor):
    def __init__(self, token: str | None, most_calls: int, stall_s: float) -> None:
        self._expected = token and f"Bearer {token}".encode()
        self._slots, self._stall_s = threading.Semaphore(most_calls), stall_s
        self._watches: set[_Watch] = set()
        threading.Thread(target=self._patrol, daemon=True).start()

    def _patrol(self) -> None:
        while True:
            time.sleep(min(1, self._stall_s / 2))
            for watch in self._watches.copy():
                if time.monotonic() > watch.due_s:
                    watch.context.cancel()

    def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Any], details: Any
    ) -> Any:
        handler = continuation(details)
        if handler is None or details.method.startswith("/grpc.health.v1."):
            return handler
        kind = "_".join(
            "stream" if streams else "unary"
            for streams in (handler.request_streaming, handler.response_streaming)
        )
        serve = getattr(handler, kind)

        def unary(request: Any, context: grpc.ServicerContext) -> Any:
            with self._call(details.method, context) as watch:
                return serve(
                    watch.receive(request) if handler.request_streaming else request, context
                )

        def stream(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
            with self._call(details.method, context) as watch:
                request = watch.receive(request) if handler.request_streaming else request
                for response in serve(request, context):
                    with watch.on_client():
                        yield response

        return handler._replace(**{kind: stream if handler.response_streaming else unary})

    @contextmanager
    def _call(self, path: str, context: grpc.ServicerContext) -> Iterator[_Watch]:
        method, code, started = path.rpartition("/")[2], "CANCELLED", time.monotonic()
        metadata = {key: str(value) for key, value in context.invocation_metadata()}
        watch, admitted = _Watch(context, self._stall_s), False
        with working_on(Call(metadata.get(JOB_ID_KEY, "")[:64], context.is_active)):
            try:
                offered = metadata.get("authorization", "").encode()
                if self._expected and not hmac.compare_digest(offered, self._expected):
                    raise UnauthenticatedError("the token is missing or wrong; set STAVOS_TOKEN")
                if not (admitted := self._slots.acquire(blocking=False)):
                    raise OverloadedError("the server has as many calls as it can take")
                self._watches.add(watch)
                yield watch
                code = "OK"
            except Exception as error:
                public = public_error(error)
                code = public.code
                context.abort_with_status(_status(public))
            finally:
                self._watches.discard(watch)
                if admitted:
                    self._slots.release()
                seconds = time.monotonic() - started
                metrics.REQUESTS.labels(method, code).inc()
                metrics.REQUEST_SECONDS.labels(method).observe(seconds)
                log.info(
                    "call", extra={"method": method, "code": code, "seconds": round(seconds, 4)}
                )


def _status(error: StavosError) -> Any:
    detail = any_pb2.Any()
    detail.Pack(error_details_pb2.ErrorInfo(reason=error.code, domain="stavos"))
    number = grpc.StatusCode[error.code].value[0]
    return rpc_status.to_status(
        status_pb2.Status(code=number, message=str(error)[:1000], details=[detail])
    )
