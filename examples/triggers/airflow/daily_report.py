"""An Airflow 3 DAG. It calls the command, so Mailcall need not share Airflow's environment."""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG
from airflow.timetables.trigger import CronTriggerTimetable

with DAG(
    "daily_report",
    # Under this timetable the logical date is the tick. Under one with data intervals it is the
    # tick before, and `data_interval_end` is the time to pass.
    schedule=CronTriggerTimetable("0 7 * * *", timezone="UTC"),
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    catchup=False,
):
    BashOperator(
        task_id="send",
        bash_command='mailcall -C "$MAILCALL_PROJECT" run daily --at "$NOMINAL_TIME"',
        # A run that was started by hand may have no logical date.
        env={"NOMINAL_TIME": "{{ (dag_run.logical_date or dag_run.run_after).isoformat() }}"},
        append_env=True,
        retries=3,
        retry_delay=timedelta(minutes=5),
    )
