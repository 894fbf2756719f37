// A Trigger.dev scheduled task that starts the report over HTTP.

import { AbortTaskRunError, schedules } from "@trigger.dev/sdk";

export const dailyReport = schedules.task({
  id: "daily-report",
  // Without a window of zero, the run starts at some time in the following hour.
  cron: { pattern: "0 7 * * *", timezone: "UTC", window: "0m" },
  retry: { maxAttempts: 8, minTimeoutInMs: 5_000, maxTimeoutInMs: 600_000, factor: 3 },
  run: async ({ timestamp }) => {
    const response = await fetch(`${process.env.MAILCALL_URL}/v1/reports/daily/runs`, {
      method: "POST",
      headers: {
        Authorization: `Bearer ${process.env.MAILCALL_TOKEN}`,
        "Content-Type": "application/json",
      },
      body: JSON.stringify({ at: timestamp }),
    });
    if (!response.ok) {
      const mayPass = response.status === 429 || response.status >= 500;
      const problem = `Mailcall answered ${response.status}: ${await response.text()}`;
      throw mayPass ? new Error(problem) : new AbortTaskRunError(problem);
    }
    return (await response.json()).period;
  },
});
