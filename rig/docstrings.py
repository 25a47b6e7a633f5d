"""The docstrings of a class and its fields, from the source, since Python keeps no field's."""

import ast
import inspect
from itertools import pairwise
from typing import NamedTuple


class DocumentedField(NamedTuple):
    annotation: str
    docstring: str


def read_class(record: type) -> tuple[str, dict[str, DocumentedField]]:
    """Its own docstring, and the fields that it declares itself, by name."""
    (definition,) = ast.parse(inspect.getsource(record)).body
    assert isinstance(definition, ast.ClassDef)
    fields = {
        ast.unparse(node.target): DocumentedField(
            ast.unparse(node.annotation),
            ast.literal_eval(following.value) if isinstance(following, ast.Expr) else "",
        )
        for node, following in pairwise([*definition.body, None])
        if isinstance(node, ast.AnnAssign)
    }
    return ast.get_docstring(definition) or "", fields
