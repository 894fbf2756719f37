"""A Temporal schedule and its worker. There is one activity for a period, not one for a person."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta

from temporalio import activity, workflow
from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleSpec,
)
from temporalio.common import RetryPolicy, SearchAttributeKey
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    from mailcall import Project

TASK_QUEUE = "reports"
SCHEDULED_START = SearchAttributeKey.for_datetime("TemporalScheduledStartTime")


@activity.defn
def start_run(report: str, at: str) -> str:
    with Project.load(os.environ["MAILCALL_PROJECT"]) as project:
        return project.trigger(report, at=datetime.fromisoformat(at)).period


@workflow.defn
class SendReport:
    @workflow.run
    async def run(self, report: str) -> str:
        info = workflow.info()
        # A workflow that was started by hand has no scheduled time.
        at = info.typed_search_attributes.get(SCHEDULED_START) or info.workflow_start_time
        return await workflow.execute_activity(
            start_run,
            args=[report, at.isoformat()],
            start_to_close_timeout=timedelta(minutes=1),
            retry_policy=RetryPolicy(non_retryable_error_types=["UsageError", "NotFoundError"]),
        )


DAILY = Schedule(
    action=ScheduleActionStartWorkflow(
        SendReport.run, "daily", id="daily-report", task_queue=TASK_QUEUE
    ),
    spec=ScheduleSpec(cron_expressions=["0 7 * * *"], time_zone_name="UTC"),
    # The default drops a tick while the one before it runs, and so most of a back-fill.
    policy=SchedulePolicy(overlap=ScheduleOverlapPolicy.BUFFER_ALL),
)


async def main() -> None:
    client = await Client.connect(os.environ.get("TEMPORAL_ADDRESS", "127.0.0.1:7233"))
    with suppress(ScheduleAlreadyRunningError):
        await client.create_schedule("daily-report", DAILY)
    with ThreadPoolExecutor(4) as threads:
        await Worker(
            client,
            task_queue=TASK_QUEUE,
            workflows=[SendReport],
            activities=[start_run],
            activity_executor=threads,
            max_concurrent_activities=4,
        ).run()


if __name__ == "__main__":
    asyncio.run(main())
