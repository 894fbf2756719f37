"""A hosted cron starts runs. The clock stands just after the send time of PERIOD."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support.projects import PERIOD, REPORT
from support.servers import free_port, wait_until
from support.web import Client

from mailcall.model.errors import QueueError
from mailcall.queues.embedded import EmbeddedQueue
from mailcall.web.limits import MAX_BODY_BYTES

RUNS = f"/v1/reports/{REPORT}/runs"


def sql(project, statement):
    with closing(sqlite3.connect(project.path / ".mailcall/ledger.db")) as ledger:
        return ledger.execute(statement).fetchall()


def mails(project):
    return len(list(project.path.glob("outbox/**/*.eml")))


def test_a_storm_of_repeats_enqueues_one_build_and_mails_each_person_once(api, project):
    token = api.token("trigger")
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: api.post(RUNS, token=token), range(24)))
    seen = {(each.status, each.json["period"], each.json["state"]) for each in answers}
    assert seen == {(202, PERIOD, "building")}
    assert wait_until(lambda: sql(project, "select lane from messages")) == [("build",)]
    assert (len(api.project.audit(REPORT)), mails(project)) == (1, 0)
    api.project.work(drain=True)
    assert api.post(RUNS, token=token).json["state"] == "done"
    assert mails(project) == 3


def test_the_request_reads_no_source_and_a_repeat_retries_a_failed_build(api, project):
    token = api.token("trigger")
    (project.path / "people.csv").unlink()
    assert api.post(RUNS, token=token).json["state"] == "building"
    api.project.work(drain=True)
    assert api.project.status(REPORT).state == "failed"
    project.write_people(2)
    api.post(RUNS, token=token)
    api.project.work(drain=True)
    assert mails(project) == 2


def test_the_body_chooses_the_period(api):
    token = api.token("trigger")
    for body, period in [
        (b" \n", PERIOD),
        ({"period": None, "job_id": 7, "attempt": 2, "data": {"cron": "0 9 * * *"}}, PERIOD),
        (b'{"period": "2025-02-01"}', "2025-02-01"),
        ({"at": "2025-02-11T09:00:00.000Z"}, "2025-02-10"),
        ({"at": "2025-02-11T09:59:59+01:00"}, "2025-02-09"),
    ]:
        assert api.post(RUNS, body, token=token).json["period"] == period


def test_bad_input_is_refused_in_one_shape_and_records_nothing(api):
    token = api.token("trigger")
    for body in [
        *(b"{", b"[]", b"\xff", b'{"period": "\\ud800"}', b'{"a":' * 5000, b"period=2025-02-01"),
        *({"period": key} for key in ("", "soon", "2025-03-04", "0000-01-01", "\0", 3)),
        *({"at": at} for at in ("", "9999-12-31T23:59-12:00", "0001-01-01", "2026-01-01", 1.5)),
        {"period": PERIOD, "at": "2025-03-04T09:00:00Z"},
        {"perod": "2025-02-01"},
        {"dryRun": True},
        {"payload": {"period": "2025-02-01"}},
    ]:
        assert api.post(RUNS, body, token=token).refusal == (400, "invalid_request"), body
    assert api.post(f"{RUNS}?period=2025-02-01", token=token).refusal == (400, "invalid_request")
    for path in ("/v1/reports/dayly/runs", "/v1/reports/%00%ff/runs", "/v1/tick/", "/v1"):
        assert api.post(path, token=token).refusal == (404, "not_found")
    wrong_method = api.request("GET", RUNS, token=token)
    assert wrong_method.refusal == (405, "method_not_allowed")
    assert wrong_method.headers["Allow"] == "POST"
    assert api.project.runs() == []


def test_a_body_is_limited_with_or_without_a_length(api):
    token, largest = api.token("trigger"), b" " * MAX_BODY_BYTES
    assert api.post(RUNS, largest + b" ", token=token).refusal == (413, "too_large")
    assert api.post(RUNS, iter([largest, b" "]), token=token).refusal == (413, "too_large")
    assert api.post(RUNS, largest, token=token).status == 202


@pytest.mark.parametrize("broker", ["refuses", "hangs"])
def test_a_queue_outage_still_records_the_run(api, project, monkeypatch, broker):
    asked, over = threading.Event(), threading.Event()

    async def fail(_queue):
        asked.set()
        if broker == "hangs":
            over.wait(60)
        raise QueueError("The broker is down.")

    with monkeypatch.context() as outage:
        outage.setattr(EmbeddedQueue, "open", fail)
        assert api.post(RUNS, token=api.token("trigger")).status == 202
        assert asked.wait(30)
        over.set()
    api.project.work(drain=True)
    assert mails(project) == 3


def test_a_ledger_outage_asks_for_a_retry_and_reveals_no_place(project, open_api):
    project.configure(database=f"postgresql://someone@127.0.0.1:{free_port()}/ledger")
    answer = open_api().post(RUNS, token="any")
    assert (answer.refusal, answer.headers["Retry-After"]) == ((503, "unavailable"), "5")
    assert "someone" not in answer.text


def test_a_tick_starts_what_has_fallen_due_once(api, project):
    token = api.token("trigger")
    assert api.post("/v1/tick", token=token).json == {"runs": [], "errors": {}}
    api.clock.advance(days=1)
    (run,) = api.post("/v1/tick", {"job": "x"}, token=token).json["runs"]
    assert (run["period"], run["state"]) == ("2025-03-04", "building")
    assert api.post("/v1/tick", token=token).json["runs"] == []
    assert wait_until(lambda: sql(project, "select lane from messages")) == [("build",)]


def test_an_external_report_is_never_started_but_its_forgotten_period_is_missed(project, open_api):
    project.configure_report(trigger="external", max_late="30h")
    api = open_api()
    token = api.token("trigger")
    for _ in range(3):
        assert api.project.tick().runs == []
        api.clock.advance(days=1)
    api.post(RUNS, {"period": "2025-03-05"}, token=token)
    api.clock.advance(hours=7)
    (missed,) = api.project.tick().runs
    assert (missed.period, missed.state, missed.reason) == ("2025-03-04", "missed", "not_triggered")
    assert (
        "To send it now" in project.cli("status", missed.report, "--period", missed.period).stdout
    )
    api.post(RUNS, {"period": missed.period}, token=token)
    api.project.work(drain=True)
    assert [(run.state, run.detail) for run in api.project.runs()] == [("done", None)] * 2


def test_a_real_service_sends_what_is_triggered_and_keeps_no_token(project):
    project.configure_report(trigger="external")
    token = project.cli("token", "create", "cron", "--scope", "trigger").stdout.strip()
    client, at = Client(free_port()), "2025-03-04T09:00:00Z"
    serve = project.start("serve", "--port", str(client.port))

    def is_done():
        try:
            return client.post(f"{RUNS}?token={token}", {"at": at}).json["state"] == "done"
        except ConnectionError:
            return False

    wait_until(is_done)
    serve.terminate()
    kept = b"".join(path.read_bytes() for path in project.path.glob(".mailcall/ledger*"))
    listed = project.cli("token", "list").stdout
    assert "cron" in listed
    assert token not in serve.finish(0).stderr + listed + kept.decode("latin-1")
    again = project.json("run", REPORT, "--at", at)
    assert (again["period"], again["changed"], mails(project)) == (PERIOD, 0, 3)
    assert project.json("token", "revoke", "cron")["name"] == "cron"
