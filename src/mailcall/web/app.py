"""The routes."""

from fastapi import FastAPI
from fastapi.responses import JSONResponse

from mailcall.project import Project
from mailcall.web import console, metrics, triggers, unsubscribe, webhooks
from mailcall.web.errors import answer_errors
from mailcall.web.limits import BodyLimit


def create_app(project: Project) -> FastAPI:
    # A cron would take a redirect for success, or follow it with a GET.
    app = FastAPI(title="Mailcall", openapi_url=None, redirect_slashes=False)
    app.state.project = project
    app.add_middleware(BodyLimit)
    answer_errors(app)
    app.include_router(triggers.router)
    app.include_router(metrics.router)
    app.include_router(webhooks.router)
    app.include_router(unsubscribe.router)
    app.include_router(console.router)

    # It only reads memory, so it runs on the loop and never queues behind slow requests.
    @app.api_route("/healthz", methods=["GET", "HEAD"])
    async def healthz() -> JSONResponse:
        health = project.health()
        return JSONResponse(
            health.model_dump(mode="json"),
            status_code=200 if health.ok else 503,
            headers={"Cache-Control": "no-store"},
        )

    return app
