"""The dashboard's pages. Each route gathers the values for one template in `templates/`."""
