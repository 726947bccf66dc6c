"""Which faults another try could fix, and the exceptions that tell Airflow so."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from fairchecks.errors import DataError, FairnessError, SpecError

try:
    from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException
except ImportError:  # before Airflow 3.2
    from airflow.exceptions import (  # type: ignore[attr-defined,no-redef,unused-ignore]
        AirflowException,
        AirflowFailException,
        AirflowSkipException,
    )

__all__ = [
    "AirflowException",
    "AirflowFailException",
    "AirflowSkipException",
    "chain",
    "no_retry_if_lasting",
]

# Faults of the machine or of a mounted share. A missing or forbidden file is not among them.
_PASSING = {
    *(errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EINTR, errno.EBUSY),
    *(errno.EMFILE, errno.ENFILE, errno.ENOMEM),
    *(errno.ETIMEDOUT, errno.ENOTCONN, errno.ECONNRESET, errno.ECONNABORTED, errno.ECONNREFUSED),
    *(errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH),
}


def chain(error: BaseException | None) -> list[BaseException]:
    """List an exception and those that led to it, whether or not a traceback would show them."""
    found: list[BaseException] = []
    while error is not None and error not in found:
        found.append(error)
        # A DataError hides its context from those who ask by name.
        error = error.__cause__ or BaseException.__getattribute__(error, "__context__")
    return found


def _is_passing(error: BaseException) -> bool:
    if not isinstance(error, OSError):
        return False
    # Polars gives the number only in its message.
    return any(error.errno == code or f"(os error {code})" in str(error) for code in _PASSING)


@contextmanager
def no_retry_if_lasting() -> Iterator[None]:
    """Fail for good on a wrong suite or an unfit table. Other faults use the task's retries."""
    try:
        yield
    except (SpecError, DataError) as error:
        # The readers report any file that they cannot read as one of these.
        if any(map(_is_passing, chain(error))):
            raise
        kind = "SpecError" if isinstance(error, SpecError) else "DataError"
        raise AirflowFailException(f"The fairness check could not run. {kind}: {error}") from error
    except FairnessError as error:  # from a decorated function that calls validate itself
        raise AirflowFailException(str(error)) from error
