"""Tells from a template's syntax tree whether it loops over the parts of a message's content.

The answer decides whether a client's text parts are joined with newlines, and so changes ids. It therefore follows the
rule of vLLM, which goes by names and ignores scopes.
"""

from collections.abc import Iterator

from jinja2 import nodes


def loops_over_parts(tree: nodes.Template) -> bool:
    """Whether a loop runs over a message's `content`, directly or as the parameter of a macro."""
    lists, loops = _names_of_the_messages(tree), list(tree.find_all(nodes.For))
    targets = [loop.target for loop in loops if _name(_source(loop.iter)) in lists]
    if not all(isinstance(target, nodes.Name) for target in targets):
        return False
    messages = {_name(target) for target in targets}

    def is_content(node: nodes.Node) -> bool:
        match _source(node):
            case (
                nodes.Getattr(node=owner, attr="content") | nodes.Getitem(node=owner, arg=nodes.Const(value="content"))
            ):
                return _name(owner) in messages
        return False

    holders = {id(loop): {"content"} for loop in loops}
    for macro in tree.find_all(nodes.Macro):
        parameters = {name for name, argument in _arguments(tree, macro) if is_content(argument)}
        holders |= {id(loop): parameters for loop in macro.find_all(nodes.For)}
    return any(is_content(loop.iter) or _name(loop.iter) in holders[id(loop)] for loop in loops)


def _names_of_the_messages(tree: nodes.Template) -> set[str]:
    """`messages`, and each variable or attribute of a namespace that gets some of them."""
    copies = []
    for assignment in tree.find_all(nodes.Assign):
        target = _name(assignment.target)
        copies.append((target, _name(_source(assignment.node))))
        match assignment.node:
            case nodes.Call(node=nodes.Name(name="namespace"), kwargs=fields):
                copies += [(f"{target}.{field.key}", _name(_source(field.value))) for field in fields]
    names = {"messages"}
    while more := {target for target, source in copies if target and source in names} - names:
        names |= more
    return names


def _arguments(tree: nodes.Template, macro: nodes.Macro) -> Iterator[tuple[str, nodes.Node]]:
    """What each call of a macro passes, by the name of the parameter."""
    for call in tree.find_all(nodes.Call):
        if _name(call.node) == macro.name:
            yield from zip([parameter.name for parameter in macro.args], call.args, strict=False)
            yield from ((keyword.key, keyword.value) for keyword in call.kwargs)


def _source(node: nodes.Node) -> nodes.Node:
    """The value under any filters, tests and slices."""
    match node:
        case (
            nodes.Filter(node=nodes.Node() as inner)
            | nodes.Test(node=nodes.Node() as inner)
            | nodes.Getitem(node=inner, arg=nodes.Slice())
        ):
            return _source(inner)
    return node


def _name(node: nodes.Node) -> str:
    """A variable's name, such as `message` or `ns.rest`. Any other expression has an empty one."""
    match node:
        case nodes.Name(name=name):
            return name
        case nodes.NSRef(name=owner, attr=attribute) | nodes.Getattr(node=nodes.Name(name=owner), attr=attribute):
            return f"{owner}.{attribute}"
    return ""
