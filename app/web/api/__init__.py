"""The routes of the REST API. Their docstrings are the OpenAPI documentation that `/docs` shows."""
