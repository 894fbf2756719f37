"""Language tags (BCP 47), however they are spelt."""

import re
from functools import lru_cache

_TAG = re.compile(r"([a-z]{2,3}(?:[-_][a-z0-9]{2,8}){0,4})(?:[.@][\w@-]+)?", re.ASCII)


@lru_cache(maxsize=1024)
def fallbacks(text: str) -> tuple[str, ...]:
    """`de_at` gives `de-AT` and `de`. What is not a language tag gives nothing."""
    found = _TAG.fullmatch(text.strip().lower())
    if not found:
        return ()
    language, *rest = re.split("[-_]", found[1])
    parts = [language, *(part.title() if len(part) == 4 else part.upper() for part in rest)]
    return tuple("-".join(parts[:count]) for count in range(len(parts), 0, -1))


def parse_locale(text: str) -> str:
    if not (tags := fallbacks(text)):
        raise ValueError('Write a language tag, such as "en" or "de-AT".')
    return tags[0]
