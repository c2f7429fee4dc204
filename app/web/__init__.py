"""Routes for the API and the pages."""
