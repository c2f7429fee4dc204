"""The versions of users' code that runs have trained on."""
