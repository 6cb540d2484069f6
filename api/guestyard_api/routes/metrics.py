"""The route that Prometheus scrapes."""

from fastapi import APIRouter, Response
from prometheus_client import generate_latest

from guestyard.common.metrics import CONTENT_TYPE
from guestyard_api.web.services import Provided

router = APIRouter()


@router.get("/metrics", response_class=Response)
async def metrics(services: Provided) -> Response:
    return Response(generate_latest() + await services.metrics.scrape(), media_type=CONTENT_TYPE)
