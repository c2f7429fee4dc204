"""The routes of the API that take a project, so that `Client` and the pages' links can pass theirs on.

A test holds these lists to the OpenAPI schema.
"""

import re

_WITH_PROJECT_IN_QUERY = {
    "GET": re.compile(
        r"/(runs|run-ids|run-fields|curves|leaderboard|compare|aggregate|best|sql|evaluations|code(/diff)?|events"
        r"|report|folders|sweeps|studies|sweeps/[^/]+)"
    ),
    "POST": re.compile(r"/(confirm|sql|storage/prune|sweeps/[^/]+/confirm)"),
    "DELETE": re.compile(r"/evaluations/[^/]+"),
}
WITH_PROJECT_IN_SPEC = ("/runs", "/baselines", "/sweeps", "/sweeps/cost", "/studies", "/studies/cost")


def takes_project(method: str, path: str) -> bool:
    """Whether a route has the query parameter `project`. `path` is what follows `/api/v1`."""
    return method in _WITH_PROJECT_IN_QUERY and bool(_WITH_PROJECT_IN_QUERY[method].fullmatch(path))
