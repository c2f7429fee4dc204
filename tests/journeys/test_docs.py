"""The Python examples in the README and the manual run as they are printed."""

import re
import subprocess
import sys

from harness import ROOT


def test_the_python_examples_run(service, tmp_path):
    # In this order, because the client's example downloads the weights that the README's plays.
    pages = [*sorted((ROOT / "docs").glob("*.md")), ROOT / "README.md"]
    examples = [code for page in pages for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.S)]
    assert len(examples) >= 4
    for code in examples:
        command = [sys.executable, "-c", code.replace("http://127.0.0.1:8000", service.url)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, code + result.stderr
