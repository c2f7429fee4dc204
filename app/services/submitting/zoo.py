"""The spec for one of the Zoo's entries, checked with this server's environments, trust and limits."""

from rlboard.app.services.workspace import Workspace
from rlboard.zoo.conversion import ZooRequest, ZooSpec, convert


def zoo_spec(workspace: Workspace, request: ZooRequest) -> ZooSpec:
    probe = workspace.probe
    return convert(
        request, probe.inspect, lambda: [env["id"] for env in probe.registered()], workspace.limits.check_size
    )
