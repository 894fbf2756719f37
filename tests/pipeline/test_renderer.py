from support.projects import PERIOD, REPORT

from mailcall.compose import Composer


def test_a_stray_error_fails_one_mail_and_is_not_quoted(project, smtp, monkeypatch, caplog):
    compose = Composer.compose

    def break_on_ann(self, snapshot, **options):
        if snapshot.to.email == "ann@example.com":
            raise KeyError(snapshot.to.email)
        return compose(self, snapshot, **options)

    monkeypatch.setattr(Composer, "compose", break_on_ann)
    project.configure(mailer={"url": smtp.url})
    mailcall = project.load()
    mailcall.run(REPORT, period=PERIOD)

    (ann,) = mailcall.explain("ann")
    assert (ann.state, ann.reason) == ("failed", "poison")
    assert ann.detail == "Rendering broke with KeyError."
    assert "ann@example.com" not in caplog.text
    assert smtp.recipients == {"bob@example.com": 1, "cy@example.com": 1}
