import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import write_run
from rlboard import InvalidInput
from rlboard.app.analytics.filters.fields import describe_fields
from rlboard.app.analytics.filters.listing import find_runs, sort_runs
from rlboard.app.index.index import Index
from rlboard.queries import RunQuery, Scoring

RUNS = {
    "a": (9, "01T10:00", ["base", "old"], {"lr": 0.001, "net": [64, 64], "wide": True, "size": 1024}),
    "b": (10, "01T23:30", ["base"], {"lr": 0.01, "net": [128], "wide": False, "opt": {"kind": "Adam"}}),
    # As YAML gives 3e-4.
    "c": (100, "02T00:00", [], {"lr": "3e-4", "net": [64, 256], "wide": 1, "opt": {"kind": "a|b"}}),
    "d": (-5, "03T08:00", ["a,b"], {"size": "auto", "max": 7, "x>y": 1, "opt.eps": 2}),
}


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for seed, (name, (score, day, tags, params)) in enumerate(RUNS.items()):
        about = {"env": "E", "seed": seed, "created_at": f"2025-03-{day}Z", "env_kwargs": {"level": seed % 2}}
        write_run(folder / name, [score], tags=tags, params=params, **about)
    index = Index(folder)
    index.scan()
    yield index.snapshot()
    index.close()


@pytest.fixture(scope="module")
def runs(snapshot):
    return sort_runs(snapshot.runs.values(), "id")


@pytest.fixture(scope="module")
def select(snapshot):
    return lambda **filters: find_runs(snapshot, RunQuery(**filters), Scoring(), "id")


def ids(runs):
    return "".join(run.id for run in runs)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("lr>=0.001", "ab"),
        ("lr>0.001", "b"),
        (" params.lr < 1e-3 ", "c"),
        ("lr<=1e-3", "ac"),
        ("lr==1e-2", "b"),
        ("lr=0.0003", "c"),
        ("lr!=0.01", "acd"),
        ("lr=0.01|0.001", "ab"),
        ("lr!=0.01|null", "ac"),
        ("lr=null", "d"),
        ("final>9", "bc"),
        ("scores.max<-1", "d"),
        ("params.max=7", "d"),
        ("test!=null", ""),
        ("seed=1.0", "b"),
        ("size>100", "a"),
        ("size=auto", "d"),
        ("net=[64,64]", "a"),
        ("net~64", "ac"),
        ("wide=true", "a"),
        ("wide=False", "b"),
        ("wide=1", "c"),
        ("opt.kind=adam", ""),
        ("opt.kind~ADA", "b"),
        ("opt.kind!~dam", "acd"),
        ('opt.kind="a|b"|Adam', "bc"),
        ("opt.eps=2", "d"),
        ('"x>y"=1', "d"),
        ("env_kwargs.level=1", "bd"),
        ("tags=base", "ab"),
        ("tags!=old", "bcd"),
        ("tags=a,b", "d"),
        ("tags=null", "c"),
        ("notes=null", "abcd"),
        ("created_at>=2025-03-02", "cd"),
        ("created_at<2025-03-02T00:00+01:00", "a"),
        ("created_at~03-01", "ab"),
        ("name=' OR 1=1 --", ""),
        ("gamma>0", ""),
        ("params.nothing=1", ""),
    ],
)
def test_a_condition_keeps_these_runs(select, where, expected):
    assert ids(select(where=(where,))) == expected


def test_all_conditions_must_hold_and_a_name_is_known_from_runs_that_others_exclude(select):
    assert ids(select(where=("lr>0", "final<100", "seed>0"))) == "b"
    assert ids(select(tag="a,b", where=("seed=3", "lr!=1"))) == "d"


@pytest.mark.parametrize(
    ("where", "says"),
    [
        ("lr", "'lr' should be a name, one of = != > >= < <= ~ !~, and a value"),
        (">1", "should be a name"),
        ("lr=>1", "should be a name"),
        ("lr>", "'lr>' has no value"),
        ("lr=1|", "nothing on one side of a |"),
        ("lr>fast", "lr > needs a number, got 'fast'"),
        ("lr>nan", "needs a number"),
        ("created_at>today", "created_at > needs a time such as 2025-03-01"),
        ("sise=1", "unknown field 'sise', the nearest is 'size'"),
        ("scores.finl>1", "unknown field 'scores.finl'"),
    ],
)
def test_a_wrong_condition_says_why(select, where, says):
    with pytest.raises(InvalidInput) as refusal:
        select(where=(where,))
    [(field, cause)] = refusal.value.problems
    assert field == "where"
    assert says in cause


@given(st.sampled_from(["lr", "net", "tags", "opt", "created_at"]), st.sampled_from("=~"), st.text())
def test_a_condition_and_its_negation_split_the_runs(select, name, sign, value):
    try:
        halves = [select(where=(f"{name}{each}{value}",)) for each in (sign, f"!{sign}")]
    except InvalidInput:
        return
    assert sorted(ids(halves[0] + halves[1])) == list("abcd")


@pytest.mark.parametrize(
    ("sort", "expected"),
    [("lr", "cabd"), ("-params.lr", "bacd"), ("net", "acbd"), ("-final", "cbad"), ("size", "adbc")],
)
def test_numbers_sort_as_numbers_and_missing_values_come_last(runs, sort, expected):
    assert ids(sort_runs(runs, sort)) == expected


def test_each_field_is_listed_under_a_name_that_finds_it(runs):
    fields = {each.name: (each.kind, each.distinct, each.values) for each in describe_fields(runs)}
    assert fields["lr"] == ("parameter", 3, [0.001, 0.01, "3e-4"])
    assert fields["params.max"] == ("parameter", 1, [7])
    assert fields["max"] == ("score", 4, [-5, 9, 10, 100])
    assert fields["opt.kind"] == ("parameter", 2, ["Adam", "a|b"])
    assert fields["env_kwargs.level"] == ("parameter", 2, [0, 1])
    assert fields["tags"] == ("field", 3, ["a,b", "base", "old"])
    assert fields["notes"] == ("field", 0, [])
