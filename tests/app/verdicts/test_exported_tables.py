"""Results as Markdown and LaTeX, from the routes and the commands."""

import re

import pytest

from harness import cli
from rlboard import InvalidInput

MINUS = "\N{MINUS SIGN}"


def grid(markdown):
    """The cells of the header and the rows of each table, with hyphens for minus signs."""
    lines = [line for line in markdown.splitlines() if line.startswith("| ") and not line.startswith("| :-")]
    assert not re.search(r"[ *]-\d", "".join(lines))
    return [[cell.strip().replace(MINUS, "-") for cell in line[2:-2].split(" | ")] for line in lines]


@pytest.fixture
def rivals(lab):
    """Each has a standard deviation of 10, so its interval is 4.303 * 10 / sqrt(3) = 24.8 either way."""
    return lab.add(-110, -100, -90, name="a_b & 50% <i>"), lab.add(
        -310, -300, -290, name="b", algorithm="dqn"
    )


def test_a_leaderboard_has_the_same_numbers_as_its_page_and_its_command(lab, rivals):
    text = lab.client.export_table("leaderboard")
    header, first, second = grid(text)
    assert header == ["Configuration", "Score", "95% interval", "Seeds", "Verdict"]
    assert first[:4] == [r"**a_b \& 50% \<i\>**", "**-100.0**", "-124.8 to -75.2", "3"]
    assert second[:4] == ["b", "-300.0", "-324.8 to -275.2", "3"]
    assert f"{MINUS}124.8 to {MINUS}75.2" in lab.page()
    assert cli("compare", "--data", lab.server.data, "--format", "markdown").stdout == text
    assert r"\textbf{a\_b \& 50\% \textless{}i\textgreater{}}" in lab.client.export_table(
        "leaderboard", "latex"
    )
    assert "This shows 1 of 2 rows." in lab.client.export_table("leaderboard", limit=1)


def test_each_task_has_its_own_table_and_a_close_lead_is_not_bold(lab, rivals):
    lab.add(1, 2, 3, name="c", env="Acrobot-v1")
    lab.add(0, 2, 3, name="d", env="Acrobot-v1", algorithm="dqn")
    rows = grid(lab.client.export_table("leaderboard"))
    assert [row[0] for row in rows[:4]] == ["Configuration", "c", "d", "Configuration"]


def test_a_comparison_and_an_aggregate_have_their_intervals(lab, rivals):
    a, b = (lab.client.run(folders[0].name)["group"] for folders in rivals)
    # Welch's interval is 2.776 * sqrt(200 / 3) = 22.7 either way.
    assert grid(lab.client.export_table("compare", a=a, b=b))[-1] == [
        "Difference",
        "200.0",
        "177.3 to 222.7",
        "",
    ]
    text = lab.client.export_table("aggregate", baselines={"CartPole-v1": [-300, -100]})
    assert [row[:2] for row in grid(text)] == [["Algorithm", "IQM"], ["ppo", "1.00"], ["dqn", "0.00"]]
    assert "two given scores are 0 and 1" in text
    assert grid(lab.client.export_table("aggregate", table="improvements"))[1][:3] == ["ppo", "dqn", "1.00"]
    assert grid(lab.client.export_table("aggregate", table="profiles"))[0][1] == "Threshold"


def test_lists_and_queries_are_tables_and_points_are_refused(lab, rivals):
    run = rivals[0][0].name
    for route in (
        "runs",
        "sweeps",
        "studies",
        "evaluations",
        "projects",
        "folders",
        f"runs/{run}/checkpoints",
    ):
        assert lab.client.export_table(route, "latex").startswith(r"% Needs \usepackage{booktabs}.")
    text = lab.client.export_table("runs", columns="gamma,final", sort="-final", limit=1)
    assert grid(text)[1][2:] == ["0.98", "-90.0"]
    assert "This shows 1 of 6 rows." in text
    for route, options in (("curves", {"runs": run}), (f"runs/{run}/metrics", {})):
        with pytest.raises(InvalidInput, match="markdown is for tables"):
            lab.client.export_table(route, **options)
