import pytest
from support.composing import composer, mail_from

from mailcall.model.errors import TemplateError


@pytest.mark.parametrize(
    ("locale", "expression", "expected"),
    [
        ("de_DE", "1234.5 | number", "1.234,5"),
        ("de-de", "'1234.50' | number", "1.234,50"),
        ("klingon?", "1234 | number", "1,234"),
        ("de-XX", "'2.665' | money('eur')", "2,67\xa0€"),
        (None, "'12345678901234567.89' | money('USD')", "$12,345,678,901,234,567.89"),
        ("en", "1234.5 | money('JPY')", "¥1,235"),
        ("en", "-0.001 | percent", "0%"),
        ("en", "0.1255 | percent(1)", "12.6%"),
        ("en", "none | money('EUR')", ""),
        ("de", "'2026-12-24T20:00Z' | datetime", "25.12.2026, 05:00"),
        ("de", "'2026-12-24' | date('long')", "24. Dezember 2026"),
        ("de", "period.last_day | date", "25.10.2026"),
        ("pl", "22 | plural('# plik', '# pliku', few='# pliki', many='# plików')", "22 pliki"),
        ("en", "1.0 | plural('# day', '# days')", "1 day"),
    ],
)
def test_filters_follow_the_reader_even_in_an_imported_macro(locale, expression, expected):
    files = {"t/m.html": f"{{% macro m() %}}{{{{ {expression} }}}}{{% endmacro %}}"}
    report = composer('{% from "m.html" import m %}{{ m() }}', files=files)
    assert mail_from(report, locale=locale, timezone="asia/tokyo").html == expected


@pytest.mark.parametrize("expression", ["'1,5' | number", "nmae | number", "'soon' | date"])
def test_an_unreadable_value_is_an_error_with_its_line(expression):
    with pytest.raises(TemplateError, match="line 1"):
        mail_from(composer(f"{{{{ {expression} }}}}"))
