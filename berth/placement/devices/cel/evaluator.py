"""cel-python's parser and evaluator, extended with `cel.bind`, optional fields and a limit on cost."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import Any, cast

import lark
from celpy.celparser import CELParser
from celpy.celtypes import BoolType, ListType
from celpy.evaluation import Activation, CELEvalError, Evaluator, base_functions

from berth.placement.devices.cel.functions import FUNCTIONS, Optional, to_cel
from berth.placement.time_limit import check_time, paced, uncharged

MOST_STEPS = 50_000
"""For one selector on one device. A usual one takes under 100."""

Tree = lark.Tree[Any]

_OPTIONAL_SYNTAX = """
%extend member: optional_dot | optional_index
optional_dot: member "." "?" IDENT
optional_index: member "[" "?" expr "]"
"""
# The library's patterns take exponential time on some valid strings.
_STRING_SYNTAX = r"""
%override STRING_LIT: /[rR]"(?!"")[^"\n]*"|[rR]'(?!'')[^'\n]*'/
    | /"(?!"")(?:\\.|[^"\\\n])*"|'(?!'')(?:\\.|[^'\\\n])*'/
%override MLSTRING_LIT: /[rR]"{3}[\s\S]*?"{3}|[rR]'{3}[\s\S]*?'{3}/
    | /"{3}(?:\\.|[^\\])*?"{3}|'{3}(?:\\.|[^\\])*?'{3}/
"""
_LOOPS = ("all", "exists", "exists_one", "map", "filter")
_KNOWN = {*FUNCTIONS, *base_functions, *_LOOPS, "has", "dyn", "cel.bind"}
_PASS_THROUGH = ("expr", "conditionalor", "conditionaland", "relation", "addition", "multiplication", "unary")
_ACTIVATION = Activation(functions=FUNCTIONS)


class Unusable(Exception):
    """The expression cannot be used on any device. The message completes "the selector ..."."""


class _Constant(Tree):
    """A part that reads no variable, so that one run serves all devices."""

    known: tuple[Any, int] | None = None
    """Its value, and the steps that it took. Every run is charged them, so no verdict depends on order."""


def parse(expression: str) -> Tree:
    try:
        parsing = _parser().parse_interactive(expression)
        tokens = list(paced(parsing.iter_parse()))
        tree = _flattened(parsing.feed_eof(tokens[-1] if tokens else None))  # type: ignore[no-untyped-call]
    except lark.UnexpectedInput as error:
        where = f"line {error.line}, column {error.column}"
        raise Unusable(f"does not compile: syntax error at {where}") from None
    for each in paced(tree.iter_subtrees()):
        if each.data in ("member_dot_arg", "ident_arg") and (name := _called(each)) not in _KNOWN:
            raise Unusable(f"calls {name}(), which Berth does not support")
    return tree


@cache
@uncharged()
def _parser() -> lark.Lark:
    return lark.Lark(
        files("celpy").joinpath("cel.lark").read_text() + _OPTIONAL_SYNTAX + _STRING_SYNTAX,
        parser="lalr",
        start="expr",
        lexer_callbacks={"IDENT": CELParser.ambiguous_literals},
        propagate_positions=True,
        maybe_placeholders=False,
        priority="invert",
    )


def _flattened(tree: Tree) -> Tree:
    """Without the nodes that only mark a level of precedence, and with constants marked."""
    check_time()
    while len(tree.children) == 1 and tree.data in (*_PASS_THROUGH, "member"):
        tree = tree.children[0]
    tree.children = [_flattened(each) if isinstance(each, lark.Tree) else each for each in tree.children]
    varies = tree.data in ("ident", "dot_ident") or any(
        isinstance(each, lark.Tree) and not isinstance(each, _Constant) for each in tree.children
    )
    return tree if varies else _Constant(tree.data, tree.children, tree.meta)


def _identifier(tree: Tree) -> str:
    inner = tree.children[0]
    return str(inner.children[0]) if tree.data == "primary" and inner.data == "ident" else ""


def _called(call: Tree) -> str:
    if call.data == "ident_arg":
        return str(call.children[0])
    receiver, name = _identifier(call.children[0]), str(call.children[1])
    return f"{receiver}.{name}" if receiver in ("cel", "sets", "optional", "strings") else name


class Evaluation(Evaluator):
    """One run of an expression. As in the library, an error is a value that most operators pass on."""

    def __init__(self, tree: Tree, variables: dict[str, Any]) -> None:
        super().__init__(tree, _ACTIVATION)
        self._scope = ChainMap(variables)
        self._steps = 0

    def visit(self, tree: Tree) -> Any:
        check_time()
        if isinstance(tree, _Constant) and tree.known:
            value, steps = tree.known
            self._steps += steps
        else:
            before = self._steps
            value = super().visit(tree)
            # Charging for size stops an expression that doubles a string or a list at each step.
            self._steps += 1 + (len(value) if isinstance(value, str | bytes) else _size(value)) // 8
            if isinstance(tree, _Constant):
                tree.known = value, self._steps - before
        if self._steps > MOST_STEPS:
            raise Unusable(f"is too costly: it takes over {MOST_STEPS} steps on one device")
        return value

    def visit_children(self, tree: Tree) -> list[Any]:
        return [self.visit(each) if isinstance(each, lark.Tree) else each for each in tree.children]

    def __default__(self, tree: Tree) -> list[Any]:
        return self.visit_children(tree)

    def ident_value(self, name: str, root_scope: bool = False) -> Any:
        if name in self._scope:
            return self._scope[name]
        return base_functions.get(name) or CELEvalError(f"undeclared reference to {name}")

    def conditionalor(self, tree: Tree) -> Any:
        return self._junction(True, (self.visit(each) for each in tree.children))

    def conditionaland(self, tree: Tree) -> Any:
        return self._junction(False, (self.visit(each) for each in tree.children))

    def member_dot(self, tree: Tree) -> Any:
        return _select(*self.visit_children(tree), optional=False)

    def optional_dot(self, tree: Tree) -> Any:
        return _select(*self.visit_children(tree), optional=True)

    member_index = member_dot
    optional_index = optional_dot

    def member_dot_arg(self, tree: Tree) -> Any:
        name = _called(tree)
        arguments = tree.children[2].children if len(tree.children) > 2 else []
        if name == "cel.bind":
            variable, value, body = arguments
            return self._with({_identifier(variable): self.visit(value)}, body)
        if "." in name:
            return FUNCTIONS[name](*map(self.visit, arguments))
        receiver = self.visit(tree.children[0])
        if name in _LOOPS and not isinstance(receiver, CELEvalError):
            return self._loop(name, receiver, arguments)
        values = self.visit(tree.children[2]) if arguments else None
        return self.method_eval(receiver, cast(lark.Token, tree.children[1]), values)

    def _loop(self, name: str, source: Any, arguments: list[Tree]) -> Any:
        if len(arguments) != 2:
            raise Unusable(f"calls {name}() with {len(arguments)} arguments, which Berth does not support")
        if not isinstance(source, list | Mapping):
            return CELEvalError(f"{name}() needs a list or a map")
        variable, body = _identifier(arguments[0]), arguments[1]
        values = (self._with({variable: each}, body) for each in source)
        if name in ("all", "exists"):
            return self._junction(name == "exists", values)
        results = list(values)
        for each in results:
            if isinstance(each, CELEvalError):
                return each
            if name != "map" and not isinstance(each, BoolType):
                return CELEvalError(f"{name}() needs a boolean")
        if name == "map":
            return ListType(results)
        kept = [item for item, passed in zip(source, results, strict=True) if passed]
        return to_cel(kept if name == "filter" else len(kept) == 1)

    def _with(self, variables: dict[str, Any], body: Tree) -> Any:
        self._scope = self._scope.new_child(variables)
        try:
            return self.visit(body)
        finally:
            self._scope = self._scope.parents

    @staticmethod
    def _junction(decisive: bool, operands: Iterator[Any]) -> Any:
        """`||` or `&&`: a decisive operand wins even over an error."""
        result: Any = BoolType(not decisive)
        for each in operands:
            if not isinstance(each, BoolType):
                result = each if isinstance(each, CELEvalError) else CELEvalError("expected a boolean")
            elif bool(each) is decisive:
                return each
        return result


def _size(value: Any) -> int:
    """The elements in a list or a map, at any depth. 64 characters count as one."""
    if isinstance(value, list | dict):
        check_time()
        return len(value) + sum(map(_size, [*value, *value.values()] if isinstance(value, dict) else value))
    if isinstance(value, Optional):
        return _size(value.value)
    return len(value) // 64 if isinstance(value, str | bytes) else 0


def _select(holder: Any, key: Any, *, optional: bool) -> Any:
    for each in (holder, key):
        if isinstance(each, CELEvalError):
            return each
    if isinstance(holder, Optional):
        return _select(holder.value, key, optional=True) if holder.present else holder
    if not isinstance(holder, Mapping | list):
        return CELEvalError(f"cannot select {key} from a value that is no map or list")
    key = to_cel(str(key)) if isinstance(key, lark.Token) else key
    try:
        if isinstance(holder, list) and int(key) < 0:
            raise IndexError(key)
        value = holder[key]
    except LookupError:
        return Optional(False) if optional else CELEvalError(f"no such key: {key}")
    return Optional(True, value) if optional else value
