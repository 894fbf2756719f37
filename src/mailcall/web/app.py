"""The routes."""

from fastapi import FastAPI
from fastapi.responses import JSONResponse

from mailcall.project import Project


def create_app(project: Project) -> FastAPI:
    app = FastAPI(title="Mailcall", openapi_url=None)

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
