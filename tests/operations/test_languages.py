from support.projects import PERIOD, REPORT


def test_a_project_sends_a_locales_markdown_with_the_previous_period(project):
    project.write("de.md", "**{{ period.previous.key }}** {{ period.previous.last_day | date }}")
    project.configure(
        reports={REPORT: {"locale": "de_at", "locales": {"DE": {"html": "de.md"}}}},
    )
    project.write_people(["ann"])
    html = project.load().preview(REPORT, period=PERIOD).html
    assert "<strong>2025-03-02</strong> 02.03.2025" in html
