"""The frameworks' private names that statelab uses still exist, and only the compat modules use them.

After an upgrade, a failing case here names what moved. These tests do not import the compat modules,
because one missing name would then fail them all.
"""

import ast
import inspect
import pkgutil
from pathlib import Path

import pytest

import statelab

SOURCE = Path(statelab.__file__).parent
COMPAT = sorted(SOURCE.glob("recording/*/compat.py"))

# Each name, and for a function, the first parameters that we rely on.
PRIVATE = {
    "langgraph._internal._config:ensure_config": ["configs"],
    "langgraph._internal._constants:PREVIOUS": None,
    "langchain_core.tools:BaseTool._to_args_and_kwargs": ["self", "tool_input", "tool_call_id"],
    "langchain_core.tools:BaseTool._run": ["self"],
    "langchain_openai:ChatOpenAI._generate": ["self", "messages", "stop", "run_manager"],
    "langchain_openai:ChatOpenAI._get_request_payload": ["self", "input_", "stop"],
    "langchain_openai:ChatOpenAI._create_chat_result": ["self", "response"],
    "agno.agent._session:initialize_session": ["agent", "session_id"],
    "agno.run.background:_background_tasks": None,
    "agno.models.openai:OpenAIChat._format_all_messages": ["self", "messages", "compress_tool_results"],
    "agno.models.openai:OpenAIChat._parse_provider_response_delta": ["self", "response_delta"],
}
PRIVATE_ATTRIBUTES = {name.rpartition(".")[2] for name in PRIVATE if "._" in name.partition(":")[2]}
PRIVATE_ATTRIBUTES |= {"_cached_session"}  # it exists only on an instance, so it has its own test


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def nodes(path):
    return ast.walk(ast.parse(path.read_text(encoding="utf-8")))


def private_imports(path):
    """What the file imports from a framework, where the module or the name is private."""
    names = set()
    for node in nodes(path):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names |= {f"{node.module}:{alias.name}" for alias in node.names}
    theirs = (name for name in names if name.startswith(("langgraph", "langchain", "agno")))
    return {name for name in theirs if any(map(is_private, name.replace(":", ".").split(".")))}


def private_attributes(path):
    """The private attributes that the file uses, and the private methods that it defines."""
    used = {node.attr for node in nodes(path) if isinstance(node, ast.Attribute)}
    defined = {node.name for node in nodes(path) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    return set(filter(is_private, used | defined))


@pytest.mark.parametrize("name", PRIVATE)
def test_a_private_name_has_not_moved(name):
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        pytest.fail(f"{name} has moved. Update the compat module that uses it.", pytrace=False)
    if expected := PRIVATE[name]:
        parameters = list(inspect.signature(found).parameters)
        assert parameters[: len(expected)] == expected, f"{name} takes other parameters now."


def test_agno_still_caches_its_session_in_the_same_attribute():
    agent = pkgutil.resolve_name("agno.agent:Agent")(telemetry=False)
    agent._cached_session = session = object()
    assert agent.cached_session is session, "agno.agent:Agent._cached_session has moved."


def test_the_list_here_is_what_the_compat_modules_use():
    imported = {name for path in COMPAT for name in private_imports(path)}
    attributes = {name for path in COMPAT for name in private_attributes(path)} - {
        "_original"
    }  # that is ours
    assert imported == {name for name in PRIVATE if "._" not in name.partition(":")[2]}
    assert attributes == PRIVATE_ATTRIBUTES


def test_no_other_file_imports_a_private_name():
    found = {path: private_imports(path) for path in SOURCE.rglob("*.py") if path not in COMPAT}
    assert {path: names for path, names in found.items() if names} == {}


def test_no_other_recorder_file_uses_the_private_attributes():
    others = (path for path in SOURCE.glob("recording/**/*.py") if path not in COMPAT)
    found = {path: private_attributes(path) & PRIVATE_ATTRIBUTES for path in others}
    assert {path: names for path, names in found.items() if names} == {}
