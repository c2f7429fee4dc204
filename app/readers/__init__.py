"""Reading run folders. `tools` says which files hold a folder's runs, and `formats` parses those."""
