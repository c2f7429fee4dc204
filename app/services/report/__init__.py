"""The report: one HTML file that needs no server, no network and no script.

`report.make_report` turns a request into the `Report` value of `content`. Its numbers and verdicts are those
of the leaderboard and of the studies, as the same `Table` and `Figure` values that the exports use.
`privacy` then takes credentials and folders out of all of its text, and `html` lays it out.
"""
