"""The Python examples in the README and the manual run as they are printed."""

import re
import subprocess
import sys

from harness import ENVIRONMENT, ROOT, write_run


def test_the_python_examples_run(service, tmp_path):
    # In this order, because the client's example downloads the weights that the README's plays.
    pages = [*sorted((ROOT / "docs").glob("*.md")), ROOT / "README.md"]
    examples = [code for page in pages for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.S)]
    assert len(examples) >= 4
    for code in examples:
        command = [sys.executable, "-c", code.replace("http://127.0.0.1:8000", service.url)]
        result = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)
        assert result.returncode == 0, code + result.stderr


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_sql_example_runs(viewer):
    write_run(viewer.data / "runs" / "a", [1, 3, 2], env="E", params={"learning_rate": 0.5})
    viewer.client.run("a")
    [query] = re.findall(r"```sql\n(.*?)```", (ROOT / "docs" / "sql.md").read_text(), re.S)
    assert viewer.client.sql(query)["rows"] == [["E", 0.5, 3]]
