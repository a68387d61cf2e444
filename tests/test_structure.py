"""The direction of imports, where private names may stand, and the public names."""

import ast
import importlib.util
import re
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import langgraph_acp
from langgraph_acp import agents, testing
from langgraph_acp.testing import contract

PACKAGE = Path(langgraph_acp.__file__).parent
# From the bottom up, as docs/architecture.md has them. `graph` itself is the files directly in it.
FOLDERS = [
    *("errors", "protocol", "transport", "messages", "permissions", "sessions", "agents"),
    *("sandbox", "workspace", "portable", "runtime", "compat"),
    *("graph.result", "graph.state", "graph.options", "graph.storage", "graph.portable"),
    *("graph.files", "graph.steering", "graph.limits", "graph.invocation", "graph.opening"),
    *("graph.turn", "graph", "doctor", "testing", "__main__", ""),
]
CONTEXTS = {"NodeRun", "Invocation", "TurnContext"}
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts)
    .removesuffix("__init__")
    .strip("."): path
    for path in PACKAGE.rglob("*.py")
}


@cache
def parsed(module):
    return ast.parse(MODULES[module].read_text())


def imports(module):
    """Every name that it imports, in functions and for type checks too."""
    path, tree = MODULES[module], parsed(module)
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def own_imports(module):
    names = (n.partition(".")[2] for n in imports(module) if n.startswith("langgraph_acp."))
    return {name if name in MODULES else name.rpartition(".")[0] for name in names}


def folder(module):
    return next(f for f in FOLDERS if module == f or module.startswith(f"{f}."))


def folders_that_import(*libraries):
    return {
        folder(module).partition(".")[0]
        for module in MODULES
        if any(name.partition(".")[0] in libraries for name in imports(module))
    }


def test_folders_import_downwards_only():
    upward = [
        (module, imported)
        for module in MODULES
        for imported in own_imports(module)
        if FOLDERS.index(folder(imported)) > FOLDERS.index(folder(module))
    ]
    assert upward == []


def test_no_files_import_each_other_in_a_circle():
    order = TopologicalSorter({module: own_imports(module) for module in MODULES}).static_order()

    assert set(order) == set(MODULES)


def test_the_lower_folders_know_nothing_of_langgraph():
    assert folders_that_import("langgraph") == {"compat", "graph", "testing"}
    assert folders_that_import("langchain_core") <= {
        "messages",
        "sessions",
        "compat",
        "graph",
        "testing",
    }


def test_the_pure_folders_do_no_io():
    doers = folders_that_import(
        "os", "pathlib", "asyncio", "anyio", "socket", "subprocess", "psutil"
    )

    assert "transport" in doers and not doers & {"protocol", "messages", "sessions"}


def private_uses(module):
    yield from (
        name for name in imports(module) if re.match(r"lang(graph|chain\w*)\..*\b_[a-z]", name)
    )
    for node in ast.walk(parsed(module)):
        match node:
            case ast.Attribute(attr=name, value=owner) if re.match(r"_[a-z]", name):
                if ast.unparse(owner) not in ("self", "cls"):
                    yield ast.unparse(node)
            case ast.Constant(value=str(text)) if re.match(
                r"__pregel|__type$|langgraph_path", text
            ):
                yield text
    yield from (name for name in imports(module) if name.startswith("langgraph_acp.compat.names"))


def test_only_compat_uses_a_private_name_of_langgraph():
    ours = re.compile(r".*\._state$|os\._exit")  # a pool's own, and the standard library's
    users = {m for m in MODULES if any(not ours.fullmatch(use) for use in private_uses(m))}

    assert {folder(module) for module in users} == {"compat"}, users


def fields_used(function, name):
    """Those of a parameter. One that is passed on or kept whole counts as all."""
    uses = [n for n in ast.walk(function) if isinstance(n, ast.Name) and n.id == name]
    fields = [
        n.attr for n in ast.walk(function) if isinstance(n, ast.Attribute) and n.value in uses
    ]
    return len(set(fields)) if len(fields) == len(uses) else float("inf")


def test_no_function_takes_a_whole_context_for_a_field_or_two():
    greedy = [
        (module, function.name)
        for module in MODULES
        for function in ast.walk(parsed(module))
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
        for parameter in function.args.args
        if parameter.annotation and ast.unparse(parameter.annotation) in CONTEXTS
        if fields_used(function, parameter.arg) < 3
    ]
    assert greedy == []


def test_the_public_names(snapshot):
    names = {
        module.__name__: [name for name in module.__all__ if hasattr(module, name)]
        for module in (langgraph_acp, agents, testing, contract)
    }
    assert names | {"options": list(langgraph_acp.ACPOptions.__annotations__)} == snapshot
