# Example rules for Prometheus. Fit the thresholds to your audience and your mailer's rate.
# Every node reports the same totals, so the rules take max() over instances and never sum().
groups:
  - name: mailcall
    rules:
      - alert: MailcallUnreachable
        expr: absent(mailcall_oldest_due_seconds)
        for: 5m
        annotations:
          summary: No node answers with metrics. Check the service, its ledger and the token.
      - alert: MailcallSchedulerStopped
        expr: max by (job) (increase(mailcall_scheduler_calls_total[15m])) == 0
        for: 5m
        annotations:
          summary: No scheduler pass in 15 minutes. Check `serve`, or the cron that calls `tick`.
      - alert: MailcallMailOverdue
        expr: max by (job) (mailcall_oldest_due_seconds) > 3600
        for: 10m
        annotations:
          summary: A mail has been due for over an hour. See `mailcall status`.
      - alert: MailcallQueueNotConsumed
        expr: max by (job) (mailcall_queue_age_seconds) > 120
        for: 1m
        annotations:
          summary: Batches wait in the queue. Check that workers run and reach it.
      - alert: MailcallUnknownDeliveries
        expr: max by (job) (mailcall_unknown_deliveries) > 0
        for: 30m
        annotations:
          summary: Some mails may or may not have left. Use `mailcall reconcile` or `resolve`.
      - alert: MailcallMailsRefused
        expr: >-
          max by (job) (increase(mailcall_attempts_total{outcome="refused"}[15m]))
          > 10 + 0.05 * max by (job) (increase(mailcall_attempts_total{outcome="accepted"}[15m]))
        annotations:
          summary: The mailer refuses many mails. Pause the run and read its failures.
      - alert: MailcallRenderingSlow
        expr: histogram_quantile(0.95, max by (job, le) (rate(mailcall_render_seconds_bucket[15m]))) > 1
        for: 15m
        annotations:
          summary: One mail in twenty takes over a second to render.
      - alert: MailcallErasureStuck
        expr: max by (job) (mailcall_oldest_erasure_seconds) > 3600
        annotations:
          summary: An erasure is not complete after an hour. The workers' log says why.
