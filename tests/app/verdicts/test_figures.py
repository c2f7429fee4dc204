"""Curves and aggregates as SVG and PDF: the values that they show, and the routes and commands for them."""

from urllib.parse import unquote
from xml.etree import ElementTree

import pytest

from harness import cli
from rlboard.app.web import export_figures
from rlboard.errors import InvalidInput

CARTPOLE = {"env": "CartPole-v1", "by": "config"}


@pytest.fixture
def figure_of(lab, monkeypatch):
    """Gives the `Figure` that a route would render, since rendering is slow and is tested by itself."""
    figures = []
    monkeypatch.setattr(export_figures, "render", lambda figure, *_: figures.append(figure) or b"")

    def get(route, **options):
        response = lab.server.api.get(route, params={"format": "svg", **options})
        assert response.status_code == 200, response.text
        assert response.headers["Content-Disposition"].startswith("attachment;")
        assert unquote(response.headers.get("X-Warning", "")) == " ".join(figures[-1].warnings)
        return figures[-1]

    return get


def test_each_task_has_a_panel_with_the_mean_and_the_range_of_its_seeds(lab, figure_of):
    here = lab.add({100: 1, 200: 10}, {100: 3, 200: 30}, name="ours", tags=["t"])
    lab.add({100: -5}, name="ours", env="Acrobot-v1", tags=["t"])
    figure = figure_of("/curves", tag="t", by="config", key=["eval_return", "nope"])
    panels = {panel.title: panel for panel in figure.panels}
    [line] = panels["CartPole-v1"].lines
    assert (line.label, line.x, line.y, line.band) == ("ours", [100, 200], [2, 20], ([1, 10], [3, 30]))
    assert [line.y for line in panels["Acrobot-v1"].lines] == [[-5]]
    assert figure.notes == [
        "Lines are means over 1 to 2 seeds.",
        "Bands span the lowest and the highest seed.",
    ]
    assert figure.warnings == ["No nope was logged by ours."]

    view = {"smoothing": 0.5, "start": 150, "end": 180, "y": "log", "label": f"{lab.group(here)}=A=B"}
    [panel] = figure_of("/curves", **CARTPOLE, **view, seeds=True).panels
    assert (panel.x_range, panel.log, panel.lines[0].label) == ((150, 180), True, "A=B")
    assert panel.lines[0].y == pytest.approx([2, (0.25 * 2 + 0.5 * 20) / 0.75])
    assert sorted(line.y for line in panel.lines if line.faint) == [[1, 10], [3, 30]]

    [panel] = figure_of(f"/runs/{here[1].name}/metrics").panels
    assert [(line.label, line.y) for line in panel.lines] == [("ours, seed 1", [3, 30])]


def test_a_baseline_is_a_level_beside_the_runs_of_its_task(lab, figure_of):
    trained = lab.add({100: 1, 200: 10}, name="ours")
    lab.add({0: 4}, name="rule", baseline=True)
    for selection in (CARTPOLE, {"runs": trained[0].name}):
        [panel] = figure_of("/curves", **selection).panels
        assert ([line.y for line in panel.lines], panel.levels) == ([[1, 10]], [("rule", 4)])


def test_a_figure_says_what_it_leaves_out(lab, figure_of):
    assert figure_of("/curves", **CARTPOLE).warnings == ["Nothing to draw.", "No run matches."]
    for place in range(21):
        lab.add(100 - place, name=f"v{place}", params={"gamma": 0.5 + place / 100})
    figure = figure_of("/curves", **CARTPOLE)
    assert [line.label for line in figure.panels[0].lines] == [f"v{place}" for place in range(20)]
    assert figure.warnings == ["Left out for lack of room, 1 curve: v20."]


def test_the_aggregates_figure_has_the_values_of_its_json(lab, figure_of):
    lab.add(6, 8, 10)
    lab.add(0, 2, 7, algorithm="dqn")
    result = lab.client.aggregate()
    means, profiles, pairs = figure_of("/aggregate").panels
    assert [(row.label, row.value) for row in means.estimates] == [
        ("ppo", pytest.approx(0.8)),
        ("dqn", pytest.approx(0.3)),
    ]
    assert [row[2:4] for row in means.estimates] == [
        (row["iqm_low"], row["iqm_high"]) for row in result["rows"]
    ]
    assert [line.y for line in profiles.lines] == [row["profile"]["share"] for row in result["rows"]]
    assert pairs.estimates[0][:2] == ("ppo beats dqn", pytest.approx(8 / 9))
    assert figure_of("/aggregate", table="profiles").panels == [profiles]


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"format": "svg", "width": 100}, "width"),
        ({"format": "svg", "points": 5000}, "points"),
        ({"format": "svg", "y_min": 2, "y_max": 1}, "y_max"),
        ({"format": "svg", "y_min": "nan"}, "y_min"),
        ({"format": "pdf", "start": 5, "end": 5}, "end"),
        ({"format": "pdf", "label": "nobody=x"}, "label"),
        ({"format": "pdf", "every_point": True}, "every_point"),
        ({"width": 4}, "width"),
        ({"format": "csv", "y": "log"}, "y"),
        ({"key": ["a", "b"]}, "key"),
    ],
)
def test_bad_options_are_refused(lab, options, field):
    response = lab.server.api.get("/curves", params=CARTPOLE | options)
    assert (response.status_code, response.json()["problems"][0]["field"]) == (422, field)


@pytest.mark.slow
def test_the_commands_and_the_client_write_the_same_files(lab, tmp_path):
    lab.add({100: 1, 200: 10}, {100: 3, 200: 30}, name="a_b & 50% <i>")
    for command, save, options in [
        (["curves", "--env", "CartPole-v1"], lab.client.plot_curves, CARTPOLE),
        (["aggregate", "--by", "config"], lab.client.plot_aggregate, {"by": "config"}),
    ]:
        expected = save(tmp_path / "client.svg", width=4, **options).read_bytes()
        assert "a_b & 50% <i>" in ElementTree.fromstring(expected).itertext()
        for place, source in enumerate([("--data", lab.server.data), ("--url", lab.server.url)]):
            cli("plot", *command, "--width", "4", "-o", tmp_path / f"{place}.svg", *source)
            assert (tmp_path / f"{place}.svg").read_bytes() == expected
    with pytest.raises(InvalidInput, match="should end in"):
        lab.client.plot_curves(tmp_path / "curves.png", **CARTPOLE)
