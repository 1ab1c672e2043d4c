"""A book of a few pages, with the real book's settings."""

import os
import subprocess
import sys

import yaml

from publishing import labels

HEADER = """---
jupytext: {text_representation: {extension: .md, format_name: myst}}
kernelspec: {display_name: Python 3, language: python, name: python3}
---
"""
BUILD = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build", "."]


def chapter(*cells, prose="Some prose."):
    fenced = [f"```{{code-cell}}\n{cell}\n```\n" for cell in cells]
    return "\n".join([f"{HEADER}# A chapter\n\n{prose}\n", *fenced])


def write(folder, **pages):
    config = yaml.safe_load((labels.ROOT / "_config.yml").read_text(encoding="utf-8"))
    config["sphinx"]["local_extensions"] = {"publishing.site": str(labels.ROOT)}
    config["sphinx"]["config"]["html_theme_options"]["repository_url"] = ""
    first, *others = [f"book/{name}" for name in pages]
    contents = {"format": "jb-book", "root": first}
    if others:
        contents["chapters"] = [{"file": name} for name in others]
    (folder / "book/_static").mkdir(parents=True, exist_ok=True)
    files = {"_config.yml": yaml.dump(config), "_toc.yml": yaml.dump(contents)}
    files |= {f"book/{name}.md": text for name, text in pages.items()}
    for name, text in (files | {"book/references.bib": ""}).items():
        (folder / name).write_text(text, encoding="utf-8")


def build(folder, *options, **variables):
    """Return the finished process, with the whole log as its `stdout`."""
    return subprocess.run(
        [*BUILD, *options],
        cwd=folder,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
