"""Tables for papers, messages and reports.

A builder (`leaderboard`, `comparison`, `aggregate`, `study`, `sweep` or `records`) turns the API's JSON into
`Table` values, in which every number is already rounded and worded (`cells`). A renderer (`markdown`,
`latex`, `html` or `terminal`) only escapes that text and lays it out, so all formats show the same digits.
"""
