"""One process queues with `send_many` while another runs `send_queued_mail`."""

import multiprocessing
import sys
import time
from pathlib import Path

import django
import mailing
from django.conf import settings
from django.core.mail.utils import DNS_NAME
from django.core.management import call_command
from mailing import job
from psycopg.conninfo import conninfo_to_dict


def _configure() -> None:
    options = conninfo_to_dict(job.database)
    database = {"NAME": options.pop("dbname"), "OPTIONS": options}
    settings.configure(
        INSTALLED_APPS=["post_office"],
        DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **database}},
        TEMPLATES=[{"BACKEND": "django.template.backends.jinja2.Jinja2", "NAME": "jinja2"}],
        EMAIL_HOST="127.0.0.1",
        EMAIL_PORT=job.smtp_port,
        POST_OFFICE={
            "TEMPLATE_ENGINE": "jinja2",
            "BATCH_SIZE": 2000,
            "THREADS_PER_PROCESS": job.threads,
            "LOG_LEVEL": 1,  # A row in the log for failures only.
        },
    )
    django.setup()
    DNS_NAME._fqdn = mailing.HOSTNAME  # Spares each new process a DNS query.


def _prepare() -> None:
    from post_office.models import EmailTemplate

    call_command("migrate", verbosity=0)
    subject, text, html = mailing.template_sources()
    unescaped = "{%% autoescape false %%}%s{%% endautoescape %%}"
    EmailTemplate.objects.create(
        name="weekly", subject=unescaped % subject, content=unescaped % text, html_content=html
    )


def _enqueue() -> None:
    from post_office import mail, models

    template = models.EmailTemplate.objects.get(name="weekly")
    common = {"sender": mailing.SENDER, "template": template, "render_on_delivery": True}
    for batch in mailing.batches(1000):
        mail.send_many(
            [
                {
                    "recipients": [mailing.mailbox(row)],
                    "context": row,
                    "headers": mailing.unsubscribe_headers(row),
                    **common,
                }
                for row in batch
            ]
        )


def main() -> None:
    producer = multiprocessing.get_context("fork").Process(target=_enqueue)
    producer.start()
    while True:
        all_queued = not producer.is_alive()
        call_command("send_queued_mail", processes=job.processes, lockfile=str(Path.cwd() / "send"))
        if all_queued:
            sys.exit(producer.exitcode)
        time.sleep(0.1)


if __name__ == "__main__":
    _configure()
    if mailing.preparing:
        _prepare()
    else:
        main()
