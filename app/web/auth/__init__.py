"""Authentication and authorisation: tokens, login sessions, and the check for the local user."""
