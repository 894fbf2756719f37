"""The arguments that commands share."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from mailcall.project import Project

Report = Annotated[str, typer.Argument(metavar="REPORT", help="A report of mailcall.toml.")]
Who = Annotated[str, typer.Argument(metavar="WHO", help="An id or an address.")]
Json = Annotated[bool, typer.Option("--json", help="Write only JSON to standard output.")]
Period = Annotated[
    str | None,
    typer.Option(metavar="P", help="Such as 2026-12-24, 2026-W33 or 2026-11. Default: the latest."),
]
Recipient = Annotated[
    str | None, typer.Option(metavar="ID", help="Only the recipient with this id or address.")
]


def load_project(context: typer.Context) -> "Project":
    from mailcall.project import Project

    return context.with_resource(Project.load(context.obj))
