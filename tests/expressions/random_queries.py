"""Random queries in and around the compiled subset, and data with the values that trip it up."""

from marina.core.documents import escape

TEXTS = [
    *["", "", "true", "false", "1", "0", " true ", "TRUE", "-0", "007", "2", "3", "-7", "12.50"],
    *["0.1", "0.2", "1e3", "+4", ".5", "5.", " 42\n", "999999", "1000000", "0.00001", "NaN", "INF"],
    *["123456789012345678", "1_0", "\u0663", "\xa01", "a", "b c", "Z", "é", "😀", "\uffee", " "],
    *["a&b", "<", "]]", ">", "x\ry", "\x85", "it's", '"'],
]
NUMBERS = ["0", "1", "2", "3", "-7", "42", "0.1", "12.5", "1000000", "999999999999", "-0", "1e3"]
STRINGS = ["'true'", "''", "'a'", '"b c"', "'1'", "'é'", "'<'", "'it''s'", "'a&amp;b'", "'😀'"]
VARIABLES = "abc"
STEPS = ["x", "y", "*", "*", "text()", "node()"]


def element(chance, name, depth=0):
    attribute = chance.choice([""] * 12 + [' k="v>"', ' xmlns:p="urn:p" p:k="v"'])
    if depth > 1 or chance.random() < 0.55:
        texts = TEXTS[:15] if chance.random() < 0.6 else TEXTS
        inner = chance.choice([escape(chance.choice(texts))] * 30 + [">", "<![CDATA[1]]>"])
    else:
        between = chance.choice(["", "", "", "\n  ", "t"])
        children = (element(chance, chance.choice("xy"), depth + 1) for _ in range(3))
        inner = between + "".join(child + between for child in children if chance.random() < 0.7)
    if inner or chance.random() < 0.5:
        return f"<{name}{attribute}>{inner}</{name}>"
    return f"<{name}{attribute}/>"


def values(chance):
    return {name: element(chance, name) for name in VARIABLES if chance.random() < 0.95}


def path(chance, bound):
    starts = [f"/N/{name}" for name in VARIABLES] * 6 + ["/N", "/Other/a", "/*/a"] + bound * 12
    steps = chance.choice([[], ["text()"], chance.choices(STEPS, k=chance.randint(1, 2))])
    return "/".join([chance.choice(starts), *steps])


def constructor(chance, depth, bound):
    def part():
        if depth > 0 and chance.random() < 0.15:
            return constructor(chance, depth - 1, bound)
        if chance.random() < 0.6:
            return f"{{{expression(chance, depth - 1, bound)}}}"
        return chance.choice([" ", "\r\n ", "t", " t ", "&amp;", "&#32;", "]]", "{{", "\xa0", "'"])

    attribute = chance.choice(["", "", "", ' k="v"'])
    return f"<r{attribute}>{''.join(part() for _ in range(chance.choice([0, 1, 1, 1, 2, 3])))}</r>"


def loop(chance, depth, bound):
    name = f"$v{len(bound)}"
    inner = [*bound, name]
    where = f" where {expression(chance, depth - 1, inner)}" if chance.random() < 0.3 else ""
    order = chance.choice(["", "", f" order by string({name})", f" order by {name}"])
    body = expression(chance, depth - 1, inner)
    return f"(for {name} in {path(chance, bound)}{where}{order} return {body})"


def expression(chance, depth=3, bound=()):
    bound = list(bound)
    if depth <= 0 or chance.random() < 0.25:
        constant = chance.choice([*NUMBERS, *STRINGS, "true()", "false()", "()"])
        return path(chance, bound) if chance.random() < 0.65 else constant

    def sub():
        text = expression(chance, depth - chance.randint(1, 3), bound)
        return f"({text})" if chance.random() < 0.3 else text

    unary = ["boolean", "not", "empty", "exists", "count", "sum", "fn:number", "number", "string"]
    shapes = [
        lambda: f"{sub()} {chance.choice(['=', '=', '!=', '<', '<=', '>', '>='])} {sub()}",
        lambda: f"{path(chance, bound)}{chance.choice(['=', '>', '<='])}{chance.choice(NUMBERS)}",
        lambda: f"{sub()} {chance.choice(['and', 'or'])} {sub()}",
        lambda: f"{sub()} {chance.choice(['+', '-', '*', 'div', 'mod'])} {sub()}",
        lambda: f"number({sub()}){chance.choice('+-*')}{chance.choice(NUMBERS)}",
        lambda: f"{chance.choice([*unary, 'string-length'])}({sub()})",
        lambda: f"{chance.choice(['concat', 'contains', 'starts-with'])}({sub()}, {sub()})",
        lambda: f"({sub()}, {sub()})",
        lambda: f"(if ({sub()}) then {sub()} else {sub()})",
        lambda: constructor(chance, depth, bound),
        lambda: constructor(chance, depth, bound),
        lambda: loop(chance, depth, bound),
        lambda: f"current-{chance.choice(['date', 'time', 'dateTime'])}()",
    ]
    return chance.choice(shapes)()
