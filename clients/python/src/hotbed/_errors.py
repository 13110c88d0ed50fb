"""The exception that the client raises, and helpers that create it."""

from typing import Any


class HotbedError(Exception):
    """hotbed refused a request, or failed itself. Code that fails in a sandbox returns a `Run`, and raises nothing."""

    def __init__(self, code: str, message: str, hint: str, retry_after: float | None = None) -> None:
        super().__init__(code, message, hint, retry_after)
        self.code = code
        self.message = message
        self.hint = hint
        self.retry_after = retry_after

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}"


def from_problem(problem: dict[str, Any]) -> HotbedError:
    return HotbedError(problem["code"], problem["message"], problem["hint"], problem.get("retry_after_seconds"))


def invalid(message: str, hint: str) -> HotbedError:
    return HotbedError("invalid_input", message, hint)


def unavailable(message: str, hint: str) -> HotbedError:
    return HotbedError("service_unavailable", message, hint)


def cut_off(cause: object) -> HotbedError:
    return unavailable(
        f"the service's answer was cut off: {cause}",
        "`runs()` shows what became of a run. One with an `idempotency_key` is safe to send again.",
    )
