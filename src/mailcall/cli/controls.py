"""Commands with which an operator steers a run."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from mailcall.cli.options import Json, Period, Recipient, Report, load_project
from mailcall.cli.output import print_json, say
from mailcall.cli.runs import print_run

if TYPE_CHECKING:
    from mailcall.model.results import RunResult

app = typer.Typer()


@app.command()
def resolve(
    context: typer.Context,
    report: Report,
    resolution: Annotated[
        Literal["sent", "resend", "failed"],
        typer.Option("--as", case_sensitive=False, help="`resend` risks a duplicate."),
    ],
    period: Period = None,
    recipient: Recipient = None,
    json: Json = False,
) -> None:
    """Settle deliveries whose outcome is unknown."""
    result = load_project(context).resolve(
        report, as_=resolution, period=period, recipient=recipient
    )
    _report(result, f"Unknown deliveries resolved as {resolution}: {result.changed:,}", json)


@app.command()
def retry(
    context: typer.Context,
    report: Report,
    period: Period = None,
    recipient: Recipient = None,
    json: Json = False,
) -> None:
    """Make failed deliveries pending again."""
    result = load_project(context).retry(report, period=period, recipient=recipient)
    _report(result, f"Failed deliveries made pending: {result.changed:,}", json)


def _report(result: "RunResult", summary: str, json: bool) -> None:
    if json:
        print_json(result)
    else:
        say(summary)
        print_run(result)
