"""Previews of tables, for the form on which a user says what their columns mean."""
