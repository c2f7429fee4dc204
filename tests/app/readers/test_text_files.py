"""Text files as Windows and spreadsheets save them: the clean file's result, or the reason why not."""

import pytest

from foreign import jsonl, read_in_pieces

CLEAN = "step,reward,loss\n500,-1.5,0.25\n1000,1234.5,\n12000,1.125,2e-05\n"
REWARDS = [(500, -1.5), (1000, 1234.5), (12000, 1.125)]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
LINES = jsonl(*({"step": step, "reward": value} for step, value in REWARDS))
MONITOR = '#{"t_start": 5.5, "env_id": "E-v0"}\nr,l,t\n-1.5,500,0.5\n1234.5,500,1.5\n1.125,11000,2.5\n'

SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "utf-16 with no bom": lambda text: text.encode("utf-16-le"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "crcrlf": lambda text: text.replace("\n", "\r\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n"),
    "no last newline": lambda text: text.rstrip(),
    "upper case": lambda text: text.upper().replace("T_START", "t_start"),
}


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize(
    ("name", "text"),
    [("progress.csv", CLEAN), ("Log.CSV", EUROPEAN), ("metrics.jsonl", LINES), ("0.monitor.csv", MONITOR)],
    ids=["csv", "european", "jsonl", "monitor"],
)
def test_however_it_was_saved(name, text, how):
    series, warnings = read_in_pieces({name: SAVED[how](text)})
    assert (series["train_return"], warnings) == (REWARDS, [])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "sep=;\n" + EUROPEAN,
        "step;reward;x\n500;-1,5;0,125\n1.000;1.234,5;0,500\n12.000;1,125;0\n",
        'step,reward\n500,tensor(-1.5)\n1000,np.float32(1234.5)\n12000,"tensor(1.125, grad_fn=<Mean>)"\n',
        "Training run 7,,\nExported,2025,\n,,\n" + CLEAN + ",,\n",
        "# my run\n# " + CLEAN.replace(",\n", ",0\n").replace(",", " "),
        CLEAN.replace("\n", ",\n"),
        ",step,reward\n0,500,-1.5\n1,1000,1234.5\n2,12000,1.125\n",
        'step,reward\n500,-1.5\n"1,000","1,234.5"\n"12,000",1.125\n',
        'step,reward\n500,"-1,5"\n1000,"1234,5"\n12000,"1,125"\n',
        "step;reward\n500;-1,5\n1.000;1.234,5\n12.000;1,125\n",
        "step;reward\n500;\u22121,5\n1\u00a0000;1 234,5\n1,20E+04;1,125\n",
        'step,note,reward\n500,"two\nlines, ""quoted""",-1.5\n1000,5" tall,1234.5\n12000,,1.125\n',
        "step,reward\n500,-1.5\nreward,step\n1234.5,1000\n1.125,12000\n",
        "Étape du café;step;reward\né;500;-1,5\né;1000;1234,5\né;12000;1,125\n".encode("cp1252"),
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_tables_laid_out_in_other_ways(text):
    series, warnings = read_in_pieces({"progress.csv": text})
    assert (series["train_return"], warnings) == (REWARDS, [])


def test_monitor_files_through_a_spreadsheet():
    text = '"#{""t_start"": 5,5";" ""env_id"": ""E-v0""}";\n' + MONITOR.partition("\n")[2].replace(
        ",", ";"
    ).replace(".", ",")
    assert read_in_pieces({"0.monitor.csv": text})[0]["train_return"] == REWARDS


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("step,reward\n1,2\n2,3,5\n", "line 3 has 3 cells for 2 columns"),
        ("step,reward,loss\n1,2,0\n2,3\n", "line 3 has 2 cells for 3 columns"),
        ("step,reward\n1,2\n2,85%\n", "line 3 has '85%' for 'reward', which is not a number"),
        ("step,reward\n1,2\nTotal,2\n", "line 3 has 'Total' for 'step'"),
        ("step;reward\n5;1.000\n", "numbers such as 1.000, whose '.' was taken to be the decimal mark"),
        ('step,reward\n1,"1,500"\n', "numbers such as 1,500, whose ',' was taken to separate thousands"),
        ('step,reward,note\n1,2,\n2,3,"open\n3,4,\n', "line 3 opens a quote"),
        ("step,reward,reward\n1,2,3\n", "two columns of one name"),
        ("step,reward\n1,1\n9,1\n5,1\n", "line 4 goes back to step 5"),
        ("step,reward\n1,1\n9,1\n1,1\n", "line 4 starts again at step 1"),
        ("reward,step\n#DIV/0!,1\n2,2\n", "line 2 has '#DIV/0!' for 'reward'"),
        ("steps,reward\n200,1\n200,2\n200,3\n", "the same step"),
        ("1,2\n3,4\n", "name one of 1, 2 with --step-key"),
        ("some words\nand more\n", "no header"),
        ("tick,gain\n1,2\n", "name one of gain, tick with --step-key"),
        ("step,gain\n1,2\n", "--return-key"),
        ("step,reward\n", "it has no rows"),
    ],
)
def test_what_cannot_be_read_for_certain_says_why(text, says):
    assert says in "\n".join(read_in_pieces({"progress.csv": text})[1])


def test_a_leading_zero_is_never_a_group_of_thousands():
    assert read_in_pieces({"progress.csv": "step;reward\n1;0,125\n"})[0]["reward"] == [(1, 0.125)]
