"""Fails unless the reference and the headers declare the same things.

Usage: reference.py CLANG_QUERY REFERENCE INCLUDE_FOLDER ABSENT COMPILER_FLAG...

clang says where the public declarations are. The reference's are in its `hpp` blocks. Every public name must be there,
in its namespace and class, and each declaration there must equal one in the headers, as declarations.py reads them. To
add one, copy it from the header or from this test's message. Overloads and operators may be left out. ABSENT is a
regular expression for the declarations that need a dependency which this build lacks.
"""

import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from declarations import read, read_all, tokenize

# Members that only the library reads, and that cannot be private: traits look at them, or the type must stay plain.
INTERNAL = re.compile(
    r".*::space|ring::other_axes|embedding_table::optional_stream"
    r"|(sgd|adagrad|rowwise_adagrad|adam)::(name|element_state|row_state|rule|initial_state)"
    r"|pack::(width|part|parts|part_type)|mask::(bits|bits_type)"
    r"|strided_block::reshaped"  # an error that names the fix
)

QUERIES = [
    "set output diag",
    'let open namespaceDecl(matchesName("^::meshax($|::)"), unless(matchesName("::detail")))',
    "let type anyOf(hasParent(open), hasParent(classTemplateDecl(hasParent(open))))",
    'let owner cxxRecordDecl(type, unless(hasName("platform")), unless(classTemplateSpecializationDecl()))',
    "let copying cxxConstructorDecl(anyOf(isCopyConstructor(), isMoveConstructor()))",
    "let method cxxMethodDecl(unless(anyOf(copying, cxxDestructorDecl(), isDeleted())))",
    "let data anyOf(fieldDecl(), varDecl(), typedefNameDecl())",
    "let kind anyOf(data, method, functionTemplateDecl(has(method)))",
    'let member decl(isPublic(), kind, hasParent(decl(owner).bind("class")))',
    "let forward cxxRecordDecl(unless(isDefinition()))",
    "let forwardTemplate classTemplateDecl(unless(has(cxxRecordDecl(isDefinition()))))",
    "let guide cxxDeductionGuideDecl()",
    "let special anyOf(isImplicit(), namespaceDecl(), forward, forwardTemplate, guide, functionTemplateDecl(has(guide)))",
    'let declared allOf(isExpansionInFileMatching("/meshax/"), unless(isExpansionInFileMatching("/impl/[^/]*$")))',
    'let inner namespaceDecl(unless(isInline()), unless(hasName("meshax"))).bind("namespace")',
    "match namedDecl(declared, anyOf(hasParent(open), member), unless(special), optionally(hasAncestor(inner)))",
]
BOUND = re.compile(r'^(.+):(\d+):(\d+): note: "(\w+)" binds here$', re.MULTILINE)
BLOCK = re.compile(r"^```hpp\n(.*?)^```$", re.MULTILINE | re.DOTALL)

# Edits of the reference, each with what the check must then say.
CONTROLS = [
    ("auto unreplicate(Array&& array);", "", "unreplicate is public"),
    ("std::uint64_t bytes_moved() const;", "", "mesh::bytes_moved is public"),
    ("bool checked = false;", "", "device_options::checked is public"),
    ("using spec_type = Spec;", "", "sharded_array::spec_type is public"),
    ("graph(const Mesh& on, Calls calls);", "", "graph::graph is public"),
    ("`vmap.hpp`", "", "vmap.hpp is public"),
    ("struct none {};", "struct none {}; int gone();", "gone no longer exists"),
    ("struct none {};", "struct none {}; class gone {};", "gone no longer exists"),
    ("struct none {};", "struct none {}; auto this_thread();", "this_thread no longer exists"),
    ("void launch() const;", "void launch() const; int size() const;", "graph::size no longer exists"),
    ("bool wrap = true;", "bool wrap = true; int keep = 3;", "shift::keep no longer exists"),
    ("`MESHAX_DEVICE`", "`MESHAX_GONE`", "MESHAX_GONE no longer exists"),
    ("`vmap.hpp`", "`vmap.hpp`, `gone.hpp`", "gone.hpp no longer exists"),
    ("{ report, evict, evict_least_frequent }", "{ report, evict }", "full_policy differs"),
    ("{ sum, mean, sequence }", "{ sum, mean, max }", "pooling differs"),
    (", class OtherAxes = axes<>>", ">", "ring differs"),
    ("Optimizer = sgd>", "Optimizer = adam>", "embedding_table differs"),
    ("int split, int concat", "int concat, int split", "all_to_all differs"),
    ("pooling mode = pooling::sum", "pooling mode", "make_bags differs"),
    ("template <partition_spec Spec>\narray_layout", "array_layout", "layout_of differs"),
    ("index_t keys_to(", "int keys_to(", "ring_routing::keys_to differs"),
    ("int keep = 3;", "int keep = 4;", "series_options::keep differs"),
]


def query(clang_query, headers, flags):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "all.cpp")
        source.write_text("".join(f"#include <meshax/{name}>\n" for name in headers))
        command = [clang_query, *(f"-c={each}" for each in QUERIES), source, "--", *flags]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0 or "error" in result.stderr:
        sys.exit(result.stderr or result.stdout)
    return result.stdout


def source_at(path, line, column):
    return "\n".join(Path(path).read_text(encoding="utf-8").split("\n")[int(line) - 1 :])[int(column) - 1 :]


def public_declarations(matches):
    """Each public name, as in `gpu::stream::get`, with its overloads."""
    found = defaultdict(list)
    for match in matches.split("Match #")[1:]:
        bound = {role: source_at(*place) for *place, role in BOUND.findall(match)}
        # What a macro declares has no text to read. Those are operators, and overloads of other public names.
        if re.match(r"MESHAX_\w+\(", bound["root"]):
            continue
        declaration, _ = read(tokenize(bound["root"]))
        scope = [tokenize(bound[role])[1] for role in ("namespace", "class") if role in bound]
        found["::".join([*scope, declaration.name])].append(declaration)
    return found


def compare(page, public, files, absent):
    """The faults of the page. `files` has the names of the public headers and of all macros."""
    listed = set()
    for block in BLOCK.findall(page):
        for scope, declaration in read_all(block):
            name = "::".join([*scope, declaration.name])
            listed.add(name)
            if re.search(absent, f"{name} {declaration}"):
                continue
            if name not in public:
                yield f"{name} no longer exists"
            elif not any(real.allows(declaration) for real in public[name]):
                yield "\n    ".join([f"{name} differs: {declaration}; the headers have", *map(str, public[name])])
    for name, overloads in public.items():
        if name not in listed and not re.search(r"\boperator\b", name) and not INTERNAL.fullmatch(name):
            yield "\n    ".join([f"{name} is public; list it, or move it to meshax::detail", *map(str, overloads)])

    mentioned = set(re.findall(r"`(MESHAX_\w+|\w+\.hpp)`", page))
    yield from (f"{name} no longer exists" for name in sorted(mentioned - files))
    yield from (f"{name} is public; list it" for name in sorted(files - mentioned) if name.endswith(".hpp"))


def main(clang_query, reference, include, absent, *flags):
    library = Path(include, "meshax")
    headers = {path.name for path in library.glob("*.hpp")}
    text = "".join(path.read_text(encoding="utf-8") for path in library.rglob("*.hpp"))
    files = headers | set(re.findall(r"MESHAX_\w+", text))
    parsed = sorted(headers - {"implementation.hpp"} - (set() if "-xcuda" in flags else {"gpu.hpp"}))
    public = public_declarations(query(clang_query, parsed, flags))

    page = Path(reference).read_text(encoding="utf-8")
    if faults := list(compare(page, public, files, absent)):
        sys.exit("\n".join([f"{reference} and the headers disagree:", *faults]))
    for old, new, expected in CONTROLS:
        if not any(fault.startswith(expected) for fault in compare(page.replace(old, new), public, files, absent)):
            sys.exit(f"With {old!r} changed to {new!r} in the reference, the check does not say: {expected}")


if __name__ == "__main__":
    main(*sys.argv[1:])
