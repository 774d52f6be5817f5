"""Reads C++ declarations, of a header or of the reference, into one form in which they can be compared.

The form leaves out what a caller does not write: bodies, requires clauses, attributes, `inline`, `constexpr`,
`typename`, meshax's macros and `detail::`. A type of `detail` that is returned, or is a constant's, becomes `auto`.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

COMMENT = re.compile(r"//.*|/\*(\w+)\*/|\[\[.*?\]\]")
TOKEN = re.compile(r'"[^"\n]*"|\d[\w.]*|\w+|::|\.\.\.|&&|\|\||<<|->|[=!]=|\S')
NOISE = re.compile(r"inline|constexpr|typename|noexcept|final|__host__|__device__|MESHAX_\w+")
CLOSING = {"(": ")", "[": "]", "{": "}", "<": ">"}


@dataclass(frozen=True)
class Declaration:
    name: str
    parameters: tuple[str, ...]  # of the template
    written: int  # how many of those a caller may have to write; a call deduces the rest
    text: str  # what follows them
    value: str = ""  # what an alias or a constant equals, which the reference may leave out

    def allows(self, listed):
        """Whether `listed` is a true account of this declaration."""
        count = len(listed.parameters)
        same_parameters = count >= self.written and listed.parameters == self.parameters[:count]
        return same_parameters and listed.text == self.text and listed.value in ("", self.value)

    def __str__(self):
        head = f"template <{', '.join(self.parameters[: self.written])}> " if self.written else ""
        return head + self.text + (f" = {self.value}" if self.value else "")


def tokenize(source):
    """An unused parameter's name, which is in a comment, counts as written."""
    tokens = TOKEN.findall(COMMENT.sub(lambda comment: f" {comment[1] or ''} ", source))
    return [token for token in tokens if not NOISE.fullmatch(token)]


def spell(tokens):
    text = " ".join(tokens).replace("detail :: ", "")
    return re.sub(r"(?<=::|.[(\[{<])(?<!<<) |(?<!=) (?=::|\.\.\.|[,()\[\]{}>&*]|<(?!<))", "", text)


def past_brackets(tokens, at):
    """The index after the bracket that closes the one at `at`. Within other brackets, `<` may be a comparison."""
    opening = tokens[at]
    at += 1
    while tokens[at] != CLOSING[opening]:
        nested = tokens[at] in CLOSING and (tokens[at] != "<" or opening == "<")
        at = past_brackets(tokens, at) if nested else at + 1
    return at + 1


def find(tokens, at, *wanted):
    """The index of the first of `wanted` outside brackets, or of the end."""
    while at < len(tokens) and tokens[at] not in wanted:
        at = past_brackets(tokens, at) if tokens[at] in CLOSING else at + 1
    return at


def past_requires(tokens, at):
    while tokens[at] in ("requires", "&&", "||", "::"):
        at += 1
        if tokens[at] == "requires":
            at = find(tokens, at, "{")
        at = past_brackets(tokens, at) if tokens[at] in "({" else at + 1
        if tokens[at] == "<":
            at = past_brackets(tokens, at)
    return at


def template_head(tokens, at):
    """The template's parameters, each as tokens, and the index of what it declares."""
    if tokens[at] != "template":
        return [], at
    end = past_brackets(tokens, at + 1)
    inside, parameters = tokens[at + 2 : end - 1], []
    while inside:
        comma = find(inside, 0, ",")
        parameters.append(inside[:comma])
        inside = inside[comma + 1 :]
    return parameters, past_requires(tokens, end)


def undeduced(parameters, arguments):
    """How many of a function's template parameters remain once the trailing ones that `arguments` name are dropped."""
    named = {token for token, following in pairwise(arguments) if following != "::"}
    names = [parameter[find(parameter, 0, "=") - 1] for parameter in parameters]
    return max((i + 1 for i, name in enumerate(names) if name not in named), default=0)


def public_type(tokens):
    return ["auto"] if "detail" in tokens else tokens


def read(tokens, at=0):
    """The declaration that starts at `at`, and the index after its head: in the reference, that of a `;` or a `{`."""
    parameters, at = template_head(tokens, at)
    written, value = len(parameters), []
    kind = tokens[at]
    end = find(tokens, at, "operator", "(", "=", "{", ";")
    if kind in ("class", "struct"):
        name, text = tokens[at + 1], tokens[at : at + 2 if "detail" in tokens[at:end] else end]
    elif kind == "enum":
        name, end = tokens[find(tokens, at, ":", "{") - 1], past_brackets(tokens, end)
        text = tokens[at : end - 1 - (tokens[end - 2] == ",")] + ["}"]
    elif tokens[end] in ("operator", "("):
        start = end if tokens[end] == "operator" else end - 1
        opening = tokens.index("(", start + 2) if tokens[end] == "operator" else end
        end = past_brackets(tokens, opening)
        end += tokens[end] == "const"
        name, text = spell(tokens[start:opening]), public_type(tokens[at:start]) + tokens[start:end]
        written = undeduced(parameters, tokens[opening:end])
    else:
        start = find(tokens, at, "[", "=", "{", ";") - 1
        name, text = tokens[start], public_type(tokens[at:start]) + tokens[start:end]
        initializer, end = end + (tokens[end] == "="), tokens.index(";", end)
        value = tokens[initializer:end]
        if kind == "concept" or "detail" in value or value == ["{", "}"]:
            value = []
    return Declaration(name, tuple(map(spell, parameters)), written, spell(text), spell(value)), end


def read_all(source):
    """Each declaration of a block of the reference, with the names of the namespace and the class that it is in."""
    tokens, at, scope = tokenize(source), 0, []
    while at < len(tokens):
        if tokens[at] == "namespace":
            scope.append(tokens[at + 1])
            at += 3
        elif tokens[at] in ("}", ";"):
            scope = scope[:-1] if tokens[at] == "}" else scope
            at += 1
        else:
            declaration, at = read(tokens, at)
            yield tuple(scope), declaration
            if tokens[at] not in ("{", ";"):
                raise ValueError(f"a ; must follow {declaration}")
            scope += [declaration.name] if tokens[at] == "{" else []
            at += 1
