"""The references of a methods paragraph."""

import ast
import re
from pathlib import Path

import pytest

import petsubspace
from petsubspace.reports.wording import cited_in

PACKAGE = Path(petsubspace.__file__).parent
# As "(Wu and Carson, 2002)" or "Fieller (1954)", unless a journal follows.
CITATION = re.compile(r"([A-Z]\w+)(?: et al\.| and \w+)?(?:, | \()((?:19|20)\d\d)\)(?!, [A-Z])")


def _texts(path):
    """The strings of a module that a user may read, which leaves out its docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (n for n in nodes if isinstance(n, ast.Constant) and n not in docstrings)
    return [node.value for node in constants if isinstance(node.value, str)]


@pytest.mark.parametrize(
    ("pattern", "read"),
    [("**/*.py", _texts), ("reports/templates/*", lambda path: [path.read_text("utf-8")])],
    ids=["modules", "templates"],
)
def test_every_paper_that_a_text_cites_has_its_reference(pattern, read):
    texts = [text for path in PACKAGE.glob(pattern) for text in read(path)]
    citations = [found for text in texts for found in CITATION.finditer(text)]
    assert len(citations) > 5
    for citation in citations:
        author, year = citation.groups()
        references = cited_in(citation[0])
        assert any(own.startswith(author) and year in own for own in references), citation[0]
