"""Ways into a running notebook: Binder's button, and JupyterLab."""

import json
import os
import re
import signal
import subprocess
import urllib.request

import pytest

from publishing import labels
from tests.publishing import tiny_book


@pytest.mark.parametrize("address", ["", "https://github.com/owner/name"])
def test_the_launch_button_appears_once_there_is_an_address(address, tmp_path):
    tiny_book.write(tmp_path, one=tiny_book.chapter("6 * 7"))
    built = tiny_book.build(tmp_path, BOOK_REPOSITORY=address)
    assert built.returncode == 0, built.stdout

    site = tmp_path / "_build/html"
    html = (site / "book/one.html").read_text(encoding="utf-8")
    button = "https://mybinder.org/v2/gh/owner/name/main?urlpath=lab/tree/notebooks/one.ipynb"
    assert re.findall(r'href="(https://mybinder[^"]*)"', html) == [button] * bool(address)
    assert 'href="../_sources/book/one.ipynb"' in html
    cell = json.loads((site / "_sources/book/one.ipynb").read_text(encoding="utf-8"))["cells"][-1]
    assert cell["outputs"][0]["data"]["text/plain"] == ["42"]


@pytest.mark.full
def test_make_lab_serves_the_chapters(tmp_path):
    options = "--no-browser --allow-root --ip=127.0.0.1"
    command = ["make", "lab", f"NOTEBOOKS={tmp_path}", f"LAB_OPTIONS={options}"]
    with subprocess.Popen(
        command, cwd=labels.ROOT, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as lab:
        try:
            announced = (
                re.search(r"(http://127\S+)/lab(\?token=\w+)", line) for line in lab.stderr
            )
            server, token = next(filter(None, announced)).groups()
            next(line for line in lab.stderr if "or copy and paste" in line.lower())
            with urllib.request.urlopen(f"{server}/api/contents{token}") as reply:
                listed = {item["name"] for item in json.load(reply)["content"]}
        finally:
            os.killpg(lab.pid, signal.SIGTERM)
    assert {"why-networks-forget.ipynb", "forecasting.ipynb"} <= listed
