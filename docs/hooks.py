"""MkDocs hooks: they add the repository's own pages to the site, and the pages of docstrings."""

import json
import re
from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import get_plugin_logger
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[1]
ROOT_PAGES = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "CONTRIBUTING.md": "contributing.md",
}
# The classes of the objects that api.md names in lower case.
INSTANCES = {"agent": "evaluation.trained_agent.TrainedAgent", "sampler": "LocalSampler"}


def docstring_page(title: str, section: str) -> str:
    """Render the names and members in the first column of a section of api.md, and no others."""
    first_cells = "".join(re.findall(r"(?m)^\|[^|]*", section))
    names = re.findall(r"`([\w.]+)[^`]*`", first_cells)
    members: dict[str, list[str]] = {}
    for name in names:
        owner, _, member = name.partition(".")
        members.setdefault(INSTANCES.get(owner, owner), []).extend([member] if member else [])
    blocks = []
    for owner, own in members.items():
        # A constructor is public only if the class is named on its own.
        options = {"merge_init_into_class": owner in names}
        options |= {"members": own, "inherited_members": own}
        blocks.append(f"::: metarl.{owner}\n    options: {json.dumps(options)}")
    index = f"These are the docstrings of [the public names](../api.md#{slug(title)})."
    return "\n\n".join([f"# {title}", index, *blocks])


def slug(title: str) -> str:
    return title.lower().replace(" ", "-")


def on_files(files: Files, config: MkDocsConfig) -> None:
    for source, name in ROOT_PAGES.items():
        text = (ROOT / source).read_text("utf-8")
        text = re.sub(r"\]\((?=[A-Z]+\.md)", "](../", text).replace("](docs/", "](")
        files.append(File.generated(config, name, content=text))
    api = (ROOT / "docs/api.md").read_text("utf-8")
    for title, section in re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", api):
        page = docstring_page(title, section)
        files.append(File.generated(config, f"api/{slug(title)}.md", content=page))


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    """Translate what is written for a git host."""
    up = "../" * page.file.src_uri.count("/")
    for source, name in ROOT_PAGES.items():
        markdown = markdown.replace(f"]({up}../{source}", f"]({up}{name}")
    # A git host needs a table's pipes escaped even in code, where MkDocs would print the backslash.
    return re.sub(r"`[^`\n]*`", lambda code: code[0].replace(r"\|", "|"), markdown)


def on_page_content(html: str, page: Page, **_: Any) -> str:
    """Fail a strict build that prints a private member, and keep flags from breaking at a dash."""
    if private := re.findall(r'id="(metarl[\w.]*\._\w*)"', html):
        get_plugin_logger("hooks").warning("%s prints %s", page.file.src_uri, private)

    def unbroken(code: re.Match[str]) -> str:
        return re.sub(r"--[\w-]+", r'<span class="flag">\g<0></span>', code[0])

    return re.sub(r"<code>[^<]*</code>", unbroken, html)


class PublicSignatures(griffe.Extension):
    """Leaves private arguments out of constructors, and shows a setting's plain default."""

    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        constructor = cls.members.get("__init__")
        if not isinstance(constructor, griffe.Function):
            return
        public = [each for each in constructor.parameters if not each.name.startswith("_")]
        for each in public:
            call = each.default
            if isinstance(call, griffe.ExprCall) and call.canonical_name == "setting":
                each.default = call.arguments[0]
        constructor.parameters = griffe.Parameters(*public)
