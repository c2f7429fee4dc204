"""The route that turns an entry of the RL Baselines3 Zoo into a spec."""

from fastapi import APIRouter

from rlboard.app.services.submitting.zoo import zoo_spec
from rlboard.app.web.context import AppContext
from rlboard.app.web.error_responses import error_docs
from rlboard.zoo.conversion import ZooRequest, ZooSpec

router = APIRouter(tags=["runs"])


@router.post("/specs/zoo", responses=error_docs(413))
def spec_from_zoo(body: ZooRequest, context: AppContext) -> ZooSpec:
    """Get the spec for an entry of the RL Baselines3 Zoo, and what it cannot honour. Nothing is queued."""
    return zoo_spec(context.workspace, body)
