"""Fails if the headers have a public name that the reference does not.

Usage: reference.py CLANG_QUERY REFERENCE INCLUDE_FOLDER COMPILER_FLAG...
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

clang_query, reference, include, *flags = sys.argv[1:]
code = " ".join(re.findall(r"`([^`\n]+)`", Path(reference).read_text(encoding="utf-8")))
# Members that only the library reads, and that cannot be private: traits look at them, or the type must stay plain.
INTERNAL = {"space", "other_axes", "optional_stream", "state_rows", "part", "parts", "part_type", "bits_type"}
listed = set(re.findall(r"[A-Za-z_]\w*", code)) | INTERNAL


def unlisted(names):
    quoted = ", ".join(f'"{name}"' for name in sorted(names))
    return f"match namedDecl(exposed, unless(hasAnyName({quoted})))"


QUERIES = [
    "set output diag",
    'let open namespaceDecl(matchesName("^::meshax($|::)"), unless(matchesName("::detail")))',
    "let type anyOf(hasParent(open), hasParent(classTemplateDecl(hasParent(open))))",
    'let inside hasParent(cxxRecordDecl(type, unless(hasName("platform"))))',
    "let method cxxMethodDecl(unless(cxxConstructorDecl()), unless(cxxDestructorDecl()))",
    "let data anyOf(fieldDecl(), varDecl(), typedefNameDecl())",
    "let member decl(isPublic(), inside, anyOf(data, method, functionTemplateDecl(has(method))))",
    "let choice enumConstantDecl(hasParent(enumDecl(hasParent(open))))",
    'let special namedDecl(anyOf(namespaceDecl(), matchesName("operator|deduction guide")))',
    "let exposed decl(anyOf(hasParent(open), member, choice), unless(isImplicit()), unless(special))",
    unlisted(listed),
    # The controls: a function, a method, a field, an alias and an enumerator that the check must miss.
    *(unlisted(listed - {name}) for name in ("unreplicate", "bytes_moved", "deadline", "spec_type", "evict")),
]

with tempfile.TemporaryDirectory() as folder:
    source = Path(folder, "all.cpp")
    headers = [path.name for path in Path(include, "meshax").glob("*.hpp")]
    if "-xcuda" not in flags:
        headers.remove("gpu.hpp")
    source.write_text("".join(f"#include <meshax/{name}>\n" for name in headers))
    command = [clang_query, *(f"-c={query}" for query in QUERIES), source, "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)

if result.returncode != 0 or "error" in result.stderr:
    sys.exit(result.stderr or result.stdout)
report, *rest = re.split(r"^(\d+) match(?:es)?\.$", result.stdout, flags=re.MULTILINE)
missing, *controls = map(int, rest[::2])
if missing:
    sys.exit(f"{report}\nThese are public. List each in {reference}, or move it to meshax::detail.")
if len(controls) != 5 or not all(controls):
    sys.exit(f"The check missed a name that was taken off the list: {controls}")
