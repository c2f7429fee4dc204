"""Makes the chosen project follow the user, by adding it to each link of a rendered page.

Templates write their links without it, so a new one cannot forget it. Scripts use `inProject`, in api.js.
"""

import html
import re
from urllib.parse import parse_qs, urlencode, urlsplit

from rlboard.project_routes import takes_project

_API = "/api/v1"
# Users' text cannot match, since its `<`, `>` and `"` are escaped.
_LINK = re.compile(r'(<a\s[^<>]*?\bhref=")([^"]*)|(<(?:button|form)\s[^<>]*?\bdata-then=")([^"]*)')


def _lacks_project(address: str, root: str) -> bool:
    url = urlsplit(address)
    if url.scheme or url.netloc or not (url.path or url.query):
        return False
    path = url.path.removeprefix(root)
    if path.startswith(("/static/", "/docs-assets/")):
        return False
    if path.startswith(_API) and not takes_project("GET", path.removeprefix(_API)):
        return False
    # A link with an empty `project` leads out of the project on purpose.
    return "project" not in parse_qs(url.query, keep_blank_values=True)


def with_project_in_links(page: str, project: str, root: str) -> str:
    """Add `project` to the links that lead to pages, and to the routes of the API that take it."""
    parameter = urlencode({"project": project}, errors="replace")

    def complete(found: re.Match[str]) -> str:
        is_link = found[1] is not None
        before, written = found.group(1, 2) if is_link else found.group(3, 4)
        if not _lacks_project(html.unescape(written), root if is_link else ""):
            return found[0]
        # A `#` after `&` is part of an escaped character.
        address, *fragment = re.split(r"(?<!&)(?=#)", written, maxsplit=1)
        return f"{before}{address}{'&amp;' if '?' in address else '?'}{parameter}{''.join(fragment)}"

    return _LINK.sub(complete, page)
