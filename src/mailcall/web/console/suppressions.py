"""Who is not to be mailed."""

from fastapi import Request, Response

from mailcall.web.console.people import who_of
from mailcall.web.console.reasons import IN_WORDS
from mailcall.web.console.shell import HOME, AdminPost, Reader, page_router, redirect, render

router = page_router()

_LIST = f"{HOME}/suppressions"


@router.get("/suppressions")
def suppressions(request: Request, project: Reader, cursor: str | None = None) -> Response:
    return render(
        request,
        "suppressions.html",
        page=project.suppressions_page(cursor=cursor),
        cursor=cursor,
        reports=project.reports(),
        in_words=IN_WORDS,
    )


@router.post("/suppressions")
def add(request: Request, post: AdminPost) -> Response:
    result = post.project.suppress([who_of(post)], report=post.field("report") or None)
    notice = "Added. Queued mail is stopped too." if result.changed else "Already suppressed."
    return redirect(request, _LIST, notice)


@router.post("/suppressions/remove")
def remove(request: Request, post: AdminPost) -> Response:
    result = post.project.unsuppress(who_of(post), report=post.field("report") or None)
    notice = f"Suppressions removed: {result.changed}."
    if result.remaining:
        notice += f" Still stopped by: {', '.join(result.remaining).replace('_', ' ')}."
    return redirect(request, _LIST, notice)
