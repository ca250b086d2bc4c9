"""Follows the references within one JSON Schema. None is ever fetched."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

# A client's schema may have any shape, and the library takes it for a valid one.
_MALFORMED = (Unresolvable, AttributeError, LookupError, TypeError, ValueError, RecursionError)


class Place(NamedTuple):
    """A part of a schema, with the resolver for the references in it. None stands for that of the root."""

    schema: Any
    resolver: Any = None


class References:
    """The references of the schema `root`: pointers, anchors, and the `$id`s of its own parts."""

    def __init__(self, root: Mapping[str, Any]) -> None:
        self._root = root

    def follow(self, reference: str, source: Place) -> Place | None:
        """Where a reference that stands in `source` leads, or None if it leads nowhere within the root."""
        with suppress(*_MALFORMED):
            target = (source.resolver or self._resolver).lookup(reference)
            return Place(target.contents, target.resolver)
        return None

    def enter(self, schema: Any, outer: Place) -> Place:
        """The place of a schema that stands within another."""
        if isinstance(schema, dict) and "$id" in schema:
            with suppress(*_MALFORMED):
                resolver = outer.resolver or self._resolver
                return Place(schema, resolver.in_subresource(DRAFT202012.create_resource(schema)))
        return Place(schema, outer.resolver)

    @cached_property
    def _resolver(self) -> Any:
        """The schema is searched for ids once, since each lookup that fails would search it again."""
        uri = given if isinstance(given := self._root.get("$id"), str) else ""
        with suppress(*_MALFORMED):
            return Registry().with_resource(uri, DRAFT202012.create_resource(self._root)).crawl().resolver(uri)
        return Registry(resources={"": DRAFT202012.create_resource(self._root)}).resolver()  # type: ignore[call-arg]
