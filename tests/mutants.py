"""Change a piece of Python in one place, in each of the ways that a student might get it wrong."""

import ast
import copy

OPERATORS = {
    ast.Add: [ast.Sub, ast.Mult],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Add, ast.FloorDiv],
    ast.Div: [ast.FloorDiv, ast.Mult],
    ast.FloorDiv: [ast.Div, ast.Mod, ast.Mult],
    ast.Mod: [ast.FloorDiv],
    ast.Pow: [ast.Mult],
    ast.RShift: [ast.LShift, ast.FloorDiv],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
}
COMPARISONS = [ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq]
ROUNDINGS = ["round", "int", "np.floor", "np.ceil", "(lambda v: np.floor(v + 0.5))"]
FUNCTIONS = {
    "min": ["max"],
    "max": ["min"],
    "all": ["any"],
    "round": ROUNDINGS,
    "np.rint": ROUNDINGS,
    "np.floor": ROUNDINGS,
}
METHODS = {"mean": ["sum", "max"], "sum": ["mean"], "max": ["min", "mean"]}


def expression(text):
    return ast.parse(text, mode="eval").body


def changed(node, **fields):
    return type(node)(**dict(ast.iter_fields(node)) | fields)


def replacements(node, parameters):
    """Yield what could stand in place of one node."""
    if isinstance(node, ast.BinOp | ast.BoolOp | ast.AugAssign):
        yield from (changed(node, op=other()) for other in OPERATORS[type(node.op)])
    match node:
        case ast.BinOp():
            yield from (node.left, node.right, changed(node, left=node.right, right=node.left))
        case ast.BoolOp(values=values):
            yield from (changed(node, values=[v for v in values if v is not x]) for x in values)
        case ast.UnaryOp():
            yield node.operand
        case ast.AugAssign():
            yield ast.Assign([node.target], node.value, lineno=0)
        case ast.Compare(ops=ops):
            for index in range(len(ops)):
                for other in COMPARISONS:
                    yield changed(node, ops=[*ops[:index], other(), *ops[index + 1 :]])
        case ast.If() | ast.IfExp():
            yield from (changed(node, test=ast.Constant(always)) for always in (True, False))
        case ast.Constant(value=int() | float() as number):
            yield from (expression(f"({other})") for other in (number + 1, number - 1, 0))
        case ast.Attribute(attr="inf"):
            yield from map(expression, ("0", "1e9", "3.4e38"))
        case ast.Attribute(attr=name) if name in METHODS:
            yield from (changed(node, attr=other) for other in METHODS[name])
        case ast.Name(id=name, ctx=ast.Load()) if name in parameters:
            yield from map(expression, (*parameters, f"{name} + 1", f"{name} - 1"))
        case ast.Call():
            yield from call_replacements(node)


def call_replacements(call):
    name = ast.unparse(call.func)
    yield from (changed(call, func=expression(other)) for other in FUNCTIONS.get(name, []))
    if name != "qv.grade":
        yield from call.args  # which drops a clamp, a rounding or an abs
    if name == "np.clip":
        value, low, high = call.args
        yield ast.Call(expression("np.maximum"), [value, low], [])
        yield ast.Call(expression("np.minimum"), [value, high], [])


class _Replace(ast.NodeTransformer):
    def __init__(self, old, new):
        self.old, self.new = old, new

    def visit(self, node):
        return self.new if node is self.old else self.generic_visit(node)


def mutants(source):
    """List the distinct programs that differ from `source` in one place."""
    tree, found = ast.parse(source), {}
    parameters = [node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)]
    for index, node in enumerate(ast.walk(tree)):
        for replacement in replacements(node, parameters):
            mutant = copy.deepcopy(tree)
            old = list(ast.walk(mutant))[index]
            found[ast.unparse(_Replace(old, replacement).visit(mutant))] = None
    return [text for text in found if text != ast.unparse(tree)]
