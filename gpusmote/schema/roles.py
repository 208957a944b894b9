"""The one rule that gives columns their roles, for every way in.

The first of these that applies to a column decides:

1. The caller excludes it, or names it as a category.
2. It is a stored index: a column such as ``__index_level_0__``, one that pandas' metadata names,
   or a first column with an empty name and no floats. It is copied.
3. It holds text or whole numbers, and is named like an id. It is copied. So are a tokeniser's
   lists, and every list of whole numbers or flags beside them: masks, offsets and tags by token.
4. It holds whole numbers, and is named like a code. It is a category.
5. Its type. Whatever cannot be interpolated is a category.

Whole numbers count as such in any type, floats with gaps included. No name changes the role of a
column with fractions, a lone flag, a time or a category type. In a table of only ids, the ids are
categories.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from gpusmote.schema.columns import Role, Schema, Type
from gpusmote.schema.names import names_tokens, role_of_name


class RoleWarning(UserWarning):
    """Some column has its role by its name alone."""


def assign_roles(
    schema: Schema,
    exclude: Collection[int] = (),
    categories: Collection[int] = (),
    all_categories: bool = False,
) -> Schema:
    """A container's schema under this rule. With ``all_categories``, no column is interpolated."""
    if not (schema.types or exclude or categories or all_categories):
        return schema
    index = set(schema.index).difference(categories)
    unmeasured = set(schema.unmeasured).difference(schema.index).union(index, exclude)
    ids, codes = _ids_and_codes(schema, unmeasured.union(categories))
    if len(unmeasured) + len(ids) == schema.n_columns:
        # Nothing else is left to measure, so the ids are categories, unless they are vectors.
        ids, codes = ids.intersection(schema.widths), ids.difference(schema.widths)
    unmeasured |= ids
    without_names = set(range(schema.n_columns) if all_categories else [*schema.text, *categories])
    return replace(
        schema,
        categories=sorted((without_names | codes) - unmeasured),
        unmeasured=sorted(unmeasured),
        index=sorted(index),
        by_name=sorted(ids | (codes - without_names)),
    )


def _ids_and_codes(schema: Schema, decided: set[int]) -> tuple[set[int], set[int]]:
    """The positions of the columns that are named like ids, and like codes."""
    if (names := schema.names) is None:
        return set(), set()
    roles = {p: role for p in schema.types if (role := role_of_name(names[p]))}
    named = [p for p in roles.keys() - decided if schema.types[p] in (Type.INTEGER, Type.TEXT)]
    ids = {position for position in named if roles[position] is Role.COPIED}
    lists = schema.widths.keys() & schema.of_type(Type.INTEGER, Type.FLAG) if schema.widths else ()
    if any(names_tokens(names[position]) for position in lists):
        ids |= set(lists) - decided
    return ids, set(named).difference(ids, schema.widths)


def names_warning(schema: Schema) -> RoleWarning:
    """Says what names alone decided, and how to confirm or override that."""
    ids = [p for p in schema.by_name if p in schema.unmeasured]
    codes = [p for p in schema.by_name if p not in ids]
    sentences = []
    if ids:
        sentences.append(
            f"Taken as ids by name, so not measured: {schema.listed(ids)}. A new row has its seed "
            "row's id, and ResampledDataset leaves ids out of the features. To confirm that, name "
            "such a column in exclude."
        )
    if codes:
        sentences.append(
            f"Taken as codes by name, so treated as categories: {schema.listed(codes)}. To confirm "
            "that, give such a column a category type."
        )
    sentences.append(
        "To measure it like any other, rename it. Only common names are recognised, so name any "
        "other id in exclude."
    )
    return RoleWarning(" ".join(sentences))
