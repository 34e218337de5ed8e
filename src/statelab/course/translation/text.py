"""Finding the paragraphs of Markdown and the comments of code, and replacing each with its translation.

Each function takes `lookup`, which gives the translation of one English text. A paragraph or a comment is looked up
as one line, so that wrapping it differently does not lose its translation.
"""

import ast
import inspect
import io
import re
import textwrap
import tokenize
from collections.abc import Callable, Iterator
from contextlib import suppress

from markdown_it import MarkdownIt

Lookup = Callable[[str], str]
_WIDTH = 110
_WORD = re.compile(r"[A-Za-z]{2}")
_FOR_TOOLS = re.compile(r"noqa|type:|fmt:|@ts-")
_TYPESCRIPT_COMMENT = re.compile(r"(?:^|(?<=\s))// ")
_HAS_DOCSTRING = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


def _one_line(text: str) -> str:
    return " ".join(line.strip() for line in text.splitlines())


def _blocks(markdown: str, lookup: Lookup) -> Iterator[tuple[int, int, str]]:
    """The first line of each block, the line after it, and the text that replaces those lines."""
    lines, in_row = markdown.split("\n"), False
    for token in MarkdownIt().enable("table").parse(markdown):
        in_row = token.type == "tr_open" or (in_row and token.type != "tr_close")
        if not token.map:
            continue
        start, end = token.map
        if token.type == "tr_open" and _WORD.search(lines[start]):
            yield start, end, lookup(lines[start])
        elif token.type == "inline" and not in_row and _WORD.search(token.content):
            marker = lines[start].partition(token.content.partition("\n")[0].strip())[
                0
            ]  # such as "## " or "- "
            yield start, end, marker + lookup(_one_line(token.content))
        elif token.type == "html_block" and _WORD.search(re.sub("<.*?>", "", token.content)):
            yield start, end, lookup(token.content.removesuffix("\n"))
        elif token.type == "fence" and token.info in ("mermaid", "python"):
            code = token.content.removesuffix("\n")
            new = lookup(code) if token.info == "mermaid" else in_python(code, lookup)
            yield start + 1, end - 1, textwrap.indent(new, lines[start].partition("`")[0])


def in_markdown(markdown: str, lookup: Lookup) -> str:
    """Translate each heading, paragraph, list item, table row and diagram, and the comments of Python examples."""
    lines = markdown.split("\n")
    for start, end, text in reversed(list(_blocks(markdown, lookup))):
        lines[start:end] = [text]
    return "\n".join(lines)


def _in_comments(code: str, columns: dict[int, int], sign: str, lookup: Lookup) -> str:
    """`columns` has the column at which a comment starts, by line. Whole-line comments in a row are one text."""
    lines = code.split("\n")
    groups: list[list[int]] = []
    for number, column in columns.items():
        if not _WORD.search(lines[number][column:]) or _FOR_TOOLS.search(lines[number][column:]):
            continue
        follows = groups and groups[-1][-1] == number - 1 and columns[number - 1] == column
        if follows and not (lines[number - 1][:column] + lines[number][:column]).strip():
            groups[-1].append(number)
        else:
            groups.append([number])
    replacements = []
    for group in groups:
        before = lines[group[0]][: columns[group[0]]]
        english = " ".join(lines[number][len(before) + len(sign) :].strip() for number in group)
        if (text := lookup(english)) != english:
            wrapped = (
                [text]
                if before.strip()
                else textwrap.wrap(text, _WIDTH - len(before), break_on_hyphens=False)
            )
            replacements.append((group, [f"{before}{sign} {line}" for line in wrapped]))
    for group, new in reversed(replacements):
        lines[group[0] : group[-1] + 1] = new
    return "\n".join(lines)


def _in_docstrings(code: str, lookup: Lookup) -> str:
    lines, replacements = code.split("\n"), []
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, _HAS_DOCSTRING) and (docstring := ast.get_docstring(node)):
            first = node.body[0]
            english = "\n\n".join(map(_one_line, inspect.cleandoc(docstring).split("\n\n")))
            if (text := lookup(english)) != english:
                indent = " " * first.col_offset
                quoted = '"""' + text.replace("\\", "\\\\") + (' """' if text.endswith('"') else '"""')
                paragraphs = [textwrap.fill(each, _WIDTH - len(indent)) for each in quoted.split("\n\n")]
                replacements.append(
                    (first.lineno, first.end_lineno, textwrap.indent("\n\n".join(paragraphs), indent))
                )
    for start, end, new in sorted(replacements, reverse=True):
        lines[start - 1 : end] = [new]
    return "\n".join(lines)


def in_python(code: str, lookup: Lookup) -> str:
    """Translate the comments and the docstrings."""
    tokens = tokenize.generate_tokens(io.StringIO(code).readline)
    columns = {token.start[0] - 1: token.start[1] for token in tokens if token.type == tokenize.COMMENT}
    code = _in_comments(code, columns, "#", lookup)
    with suppress(SyntaxError):  # an example in a paragraph may be only a part of a statement
        return _in_docstrings(code, lookup)
    return code


def in_typescript(code: str, lookup: Lookup) -> str:
    found = {number: _TYPESCRIPT_COMMENT.search(line) for number, line in enumerate(code.split("\n"))}
    return _in_comments(code, {number: each.start() for number, each in found.items() if each}, "//", lookup)


def in_code(code: str, lookup: Lookup, typescript: bool = False) -> str:
    """Translate a code cell, or a program's file."""
    return (in_typescript if typescript or code.startswith("%%typescript") else in_python)(code, lookup)
