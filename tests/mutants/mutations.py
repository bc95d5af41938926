"""Small faults, made from a module's syntax tree, so that no name or line of the source is written down here."""

import ast
from typing import NamedTuple

_OPPOSITE = {ast.Lt: ast.GtE, ast.LtE: ast.Gt, ast.Gt: ast.LtE, ast.GtE: ast.Lt, ast.Eq: ast.NotEq, ast.NotEq: ast.Eq}
_OPPOSITE |= {ast.Is: ast.IsNot, ast.IsNot: ast.Is, ast.In: ast.NotIn, ast.NotIn: ast.In}


class Mutant(NamedTuple):
    line: int
    old: str
    new: str
    source: str


def replacements(node):
    """The faulty forms of one node: a step left out, a part of a condition left out, or an operation reversed."""
    match node:
        case ast.Expr(ast.Call() | ast.Await()) | ast.AugAssign() | ast.Assign(targets=[ast.Attribute()]):
            yield ast.Pass()
        case ast.BoolOp(operator, values):
            for index in range(len(values)):
                rest = values[:index] + values[index + 1 :]
                yield ast.BoolOp(operator, rest) if len(rest) > 1 else rest[0]
        case ast.Compare(left, [operator], comparators):
            yield ast.Compare(left, [_OPPOSITE[type(operator)]()], comparators)
        case ast.UnaryOp(ast.Not(), operand):
            yield operand
        case ast.BinOp(left, ast.Add() | ast.Sub() as operator, right):
            yield ast.BinOp(left, ast.Sub() if isinstance(operator, ast.Add) else ast.Add(), right)


def mutants_of(source):
    """Every mutant inside a function. Constructors are left alone: a missing field fails any test."""
    lines = source.encode().splitlines(keepends=True)
    functions = (
        node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    )
    nodes = {node: None for function in functions if function.name != "__init__" for node in ast.walk(function)}
    for node in nodes:
        for replacement in replacements(node):
            new = ast.unparse(replacement)
            before = b"".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
            after = lines[node.end_lineno - 1][node.end_col_offset :] + b"".join(lines[node.end_lineno :])
            text = f"({new})" if isinstance(replacement, ast.expr) else new
            yield Mutant(node.lineno, ast.unparse(node), new, before.decode() + text + after.decode())
