"""PostgreSQL, RabbitMQ and three workers, while every part fails in turn."""

import os
from contextlib import closing, suppress

import pytest
from support.celery import CeleryRig
from support.projects import PERIOD, REPORT, eventually
from support.rabbitmq import ONE_RABBITMQ

from mailcall.config import load_settings
from mailcall.model.errors import LedgerError
from mailcall.pipeline.context import Context

RECIPIENTS = int(os.environ.get("SCALE_OUT_RECIPIENTS", "2000"))
WORKERS, CONNECTIONS, KILLS = 3, 4, 3
PATIENCE = 240


@ONE_RABBITMQ
@pytest.mark.timeout(900)
def test_a_run_ends_by_itself_through_kills_restarts_and_a_purge(
    project, daily, smtp, postgres, postgres_url, rabbitmq
):
    everyone, broker = project.write_people(RECIPIENTS), CeleryRig(rabbitmq)
    project.configure(
        database=postgres_url,
        queue={"url": broker.url, "window": 24},
        mailer={"connections": CONNECTIONS},
        worker={"lease": "3s", "batch_size": max(5, RECIPIENTS // 400)},
    )
    context = Context.open(load_settings(project.path))
    with closing(context.database):
        scope = context.scope.name
    workers = [project.start("worker") for _ in range(WORKERS)]
    project.load().run(REPORT, period=PERIOD, wait=False)

    def replace_a_worker():
        workers.pop(0).kill()
        workers.append(project.start("worker"))

    def restart_the_broker():
        rabbitmq.stop()
        rabbitmq.start()

    def purge_the_queue():
        eventually(lambda: broker.purge(scope))

    def is_done():
        with suppress(LedgerError):
            return daily.status().state == "done"

    faults = [
        replace_a_worker,
        purge_the_queue,
        replace_a_worker,
        restart_the_broker,
        lambda: postgres.restart("immediate"),
        replace_a_worker,
    ]
    for number, fault in enumerate(faults, start=1):
        smtp.wait_for(RECIPIENTS * number // 10, PATIENCE)
        assert len(smtp.mails) < RECIPIENTS * 0.95, "the run was over before this fault"
        fault()
    eventually(is_done, PATIENCE)

    sent, unknown = daily.addresses("sent"), daily.addresses("unknown")
    print(f"{len(sent)} sent, {len(unknown)} unknown, {len(smtp.mails)} mails received")
    assert set(smtp.recipients.values()) == {1}
    assert sent <= set(smtp.recipients)
    assert sent | unknown == set(everyone)
    # Only a mail in flight can be in doubt: at a kill, or when the database crashed under all.
    assert len(unknown) <= (KILLS + WORKERS) * CONNECTIONS
    assert [worker.poll() for worker in workers] == [None] * WORKERS
    for worker in workers[:-1]:  # The newest may not be listening for signals yet.
        worker.terminate()
        assert rabbitmq.password not in worker.finish(0).stderr
