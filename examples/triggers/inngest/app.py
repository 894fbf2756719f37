"""An Inngest cron function that starts the report over HTTP."""

import os

import httpx
import inngest
import inngest.fast_api
from fastapi import FastAPI

client = inngest.Inngest(app_id="reports")


def nominal_time(event: inngest.Event) -> object:
    """Older servers give the tick only as the event's id.

    `event.ts` will not do: it can be a moment before the tick, which means the period before.
    """
    return event.data.get("scheduledAt", event.id)


@client.create_function(fn_id="daily-report", trigger=inngest.TriggerCron(cron="TZ=UTC 0 7 * * *"))
async def daily_report(ctx: inngest.Context) -> str:
    async with httpx.AsyncClient(timeout=30) as http:
        response = await http.post(
            f"{os.environ['MAILCALL_URL']}/v1/reports/daily/runs",
            headers={"Authorization": f"Bearer {os.environ['MAILCALL_TOKEN']}"},
            json={"at": nominal_time(ctx.event)},
        )
    if response.is_client_error and response.status_code != httpx.codes.TOO_MANY_REQUESTS:
        raise inngest.NonRetriableError(response.text)
    return response.raise_for_status().json()["period"]


app = FastAPI()
inngest.fast_api.serve(app, client, [daily_report])
