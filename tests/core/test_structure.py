"""The direction of imports, and the public names."""

import ast
import importlib.util
from pathlib import Path

import langgraph_acp
from langgraph_acp import agents, testing
from langgraph_acp.testing import contract

PACKAGE = Path(langgraph_acp.__file__).parent
LAYERS = ["errors", "protocol", "agents", "runtime", "graph"]  # from the bottom up


def imports_by_layer():
    for layer in LAYERS:
        paths = [*(PACKAGE / layer).rglob("*.py"), *PACKAGE.glob(f"{layer}.py")]
        assert paths
        for path in paths:
            package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Import):
                    yield from ((layer, path.name, alias.name) for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    base = importlib.util.resolve_name(
                        "." * node.level + (node.module or ""), package
                    )
                    yield from ((layer, path.name, f"{base}.{alias.name}") for alias in node.names)


def test_imports_point_down_only():
    upward = [
        (file, module)
        for layer, file, module in imports_by_layer()
        if module.startswith("langgraph_acp.")
        and module.split(".")[1] not in LAYERS[: LAYERS.index(layer) + 1]
    ]
    assert upward == []


def test_only_the_graph_layer_imports_langgraph_or_langchain():
    users = {
        layer
        for layer, _, module in imports_by_layer()
        if module.startswith(("langgraph", "langchain")) and not module.startswith("langgraph_acp")
    }
    assert users == {"graph"}


def test_the_public_names(snapshot):
    names = {
        module.__name__: [name for name in module.__all__ if hasattr(module, name)]
        for module in (langgraph_acp, agents, testing, contract)
    }
    assert names | {"options": list(langgraph_acp.ACPOptions.__annotations__)} == snapshot
