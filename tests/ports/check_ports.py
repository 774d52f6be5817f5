"""Checks that the ports are as short as their twins in JAX, and use the library as any caller can.

A statement is a simple one, a loop, a branch or a function's definition, wherever it is nested. In C++ those are the
semicolons outside a loop's head, and the keywords that start a loop or a branch.
"""

import ast
import re
import sys
from pathlib import Path

MOST_STATEMENTS = 1.3
HARNESS = {"compare.cpp", "expected.cpp"}

PORT = re.compile(r"^PORT\((\w+)\) \{$(.*?)^\}$", re.MULTILINE | re.DOTALL)
INSIDES = re.compile(r"\bdetail\b|\b\w*(view|mdspan)\b|\b(data|data_handle|begin|end|local_shard)\(|\b(test|borrow)\b")
# Beside its programs, a file may have includes, aliases, and structs of plain members.
DECLARATION = re.compile(
    r"#include .*|namespace [\w:]+ \{|using [^;(]+;|(template <[^>]*>\s*)?struct [^(]*?\};|^\}", re.MULTILINE
)
SLICING = re.compile(r"\.(slice|rows|columns|at|transposed|reshaped)\(")
ARITHMETIC = {"vmap", "in_axes", "broadcast", "index_t", "result", "max", "exp", "random", "into"}


def without_comments(text):
    return re.sub(r"//.*|/\*.*?\*/", "", text)


def statements_in_cpp(body):
    counted_loops = len(re.findall(r"\bfor \([^;{\n]*;[^;{\n]*;", body))
    return body.count(";") - 2 * counted_loops + len(re.findall(r"\b(for|while|if|switch)\b", body))


def statements_in_twins(script):
    for node in ast.parse(script).body:
        if isinstance(node, ast.FunctionDef) and [ast.unparse(each) for each in node.decorator_list] == ["twin"]:
            yield node.name, sum(isinstance(inner, ast.stmt) for inner in ast.walk(node)) - 1


def faults(files, report=lambda line: None):
    twins = dict(statements_in_twins(files["twins.py"]))
    if re.search(r"\b(\w*grad|vjp|jvp)\(", files["twins.py"]):
        yield "a twin differentiates"

    arithmetic = without_comments(files["arithmetic.hpp"])
    for name in sorted(set(re.findall(r"\bmx::(\w+)", arithmetic)) - ARITHMETIC):
        yield f"arithmetic.hpp uses mx::{name}"
    if found := INSIDES.search(arithmetic.replace("test::ports", "")) or SLICING.search(arithmetic):
        yield f"arithmetic.hpp uses {found[0]}"

    for file, text in files.items():
        if not file.endswith(".cpp") or file in HARNESS:
            continue
        code = without_comments(text)
        if rest := DECLARATION.sub("", PORT.sub("", code)).strip():
            yield f"{file} has a helper: {rest.splitlines()[0]}"
        for name, body in PORT.findall(code):
            if found := INSIDES.search(body):
                yield f"{name} uses {found[0]}"
            ours, theirs = statements_in_cpp(body), twins.pop(name, 0)
            report(f"{name}: {ours} statements, and {theirs} in JAX")
            if ours > MOST_STATEMENTS * theirs:
                yield f"{name} has {ours} statements, and its twin {theirs}"
    yield from (f"{name} has no port" for name in twins)


# Edits of the files, each with what the check must then say.
FIRST = "PORT(matmul_with_psum) {\n"
CONTROLS = [
    ("products.cpp", FIRST, FIRST + "for (int i = 0; i < 2; ++i) f();\n", "has 8 statements, and its twin 6"),
    ("products.cpp", FIRST, FIRST + "mx::detail::f();\n", "uses detail"),
    ("products.cpp", FIRST, FIRST + "f(a.view());\n", "uses view"),
    ("products.cpp", FIRST, "inline int helper() { return 1; }\n" + FIRST, "has a helper"),
    ("products.cpp", FIRST, "struct helper { int f() const; };\n" + FIRST, "has a helper"),
    ("products.cpp", FIRST, "PORT(other) {\n", "has no port"),
    ("arithmetic.hpp", "mx::max", "mx::psum", "uses mx::psum"),
    ("twins.py", "jnp.exp(", "jax.grad(", "differentiates"),
]


def main():
    paths = [path for path in sorted(Path(__file__).parent.iterdir()) if path.suffix in {".cpp", ".hpp", ".py"}]
    files = {path.name: path.read_text(encoding="utf-8") for path in paths}
    if found := list(faults(files, print)):
        sys.exit("\n".join(found))
    for file, old, new, expected in CONTROLS:
        if not any(expected in fault for fault in faults({**files, file: files[file].replace(old, new)})):
            sys.exit(f"With {old!r} changed to {new!r} in {file}, the check does not say: {expected}")


if __name__ == "__main__":
    main()
