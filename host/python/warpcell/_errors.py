"""An exception for each status."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Escapes what could steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


class Error(Exception):
    """Why something was refused, or a call ended early.

    `code` is a stable name such as `out-of-bounds`. `message` is the report, and may hold a
    plugin's text as it is; `str()` escapes that. `changed_loans` names the writable arrays that the
    call may have changed, and `log` has the lines that it logged. `stdout` is what a program
    printed, and `exit_code` the status with which it exited, if it did.
    """

    status = "error"
    stdout = ""
    exit_code: int | None = None

    def __init__(
        self, code: str, message: str, changed_loans: Sequence[str] = (), log: Sequence[str] = ()
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.changed_loans = list(changed_loans)
        self.log = list(log)

    def __str__(self) -> str:
        return f"{self.code}: {printable(self.message)}"


class Failed(Error):
    """The plugin said that it failed."""

    status = "failed"


class Refused(Error):
    """Bad usage or input, or a kernel that is not accepted."""

    status = "refused"


class Fault(Error):
    """The plugin or a kernel broke a rule."""

    status = "fault"


class Limit(Error):
    """A quota or the deadline."""

    status = "limit"


class Waived(Error):
    """The device lacks what the plugin needs."""

    status = "waived"


def of_status(
    status: str, code: str, message: str, changed_loans: list[str], log: list[str]
) -> Error:
    kinds = {kind.status: kind for kind in (Failed, Refused, Fault, Limit, Waived)}
    return kinds.get(status, Error)(code, message, changed_loans, log)
