"""Pushing changes to open pages and to API clients, as server-sent events.

A page subscribes at `/live` to its own URL and to those of its charts. A choice changes the URL in place, and
the page subscribes to the new one. Updates are rendered on the server, so no view is written twice, and
`static/js/morph.js` patches in what differs. Only charts are drawn by script.
"""
