"""Figures for papers and reports: the `Figure` value, and its rendering as SVG or PDF.

`app/analytics/figures` builds a `Figure` from the records that the API returns. `render` draws it, and is
the only module here to import from outside, apart from `figure` and `options`. It loads matplotlib when it
is first called.
"""
