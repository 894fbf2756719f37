"""Recurring, personalised reports by email: one mail each, or a recorded reason why not."""

import importlib
from typing import TYPE_CHECKING

from mailcall.model.errors import MailcallError
from mailcall.model.mail import Attachment
from mailcall.model.period import Period
from mailcall.model.states import DeliveryState, Reason, RunState

if TYPE_CHECKING:
    from mailcall.model.results import Delivery, RunResult, RunStatus
    from mailcall.project import Project

__all__ = [
    "Attachment",
    "Delivery",
    "DeliveryState",
    "MailcallError",
    "Period",
    "Project",
    "Reason",
    "RunResult",
    "RunState",
    "RunStatus",
]


def __getattr__(name: str) -> object:
    """Import the heavy names on first use, so that `mailcall --help` answers at once."""
    if name not in __all__:
        raise AttributeError(f"module 'mailcall' has no attribute {name!r}")
    module = "mailcall.project" if name == "Project" else "mailcall.model.results"
    return getattr(importlib.import_module(module), name)
