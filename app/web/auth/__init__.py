"""Who may do what: tokens, logins, and the local user."""
