"""The stylesheet, the script and the icon. The sign-in page needs them, so they are public."""

from importlib.resources import files

from fastapi import HTTPException, Response

from mailcall.web.console.shell import page_router

router = page_router()

_TYPES = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}


@router.get("/static/{name}")
def asset(name: str) -> Response:
    if name not in _TYPES:
        raise HTTPException(404, "There is no such file.")
    content = (files("mailcall.web.console") / "static" / name).read_bytes()
    return Response(content, media_type=_TYPES[name], headers={"Cache-Control": "max-age=300"})
