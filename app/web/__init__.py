"""The web layer: the REST API, the dashboard's pages, and the middleware in front of both."""
