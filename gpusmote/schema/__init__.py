"""What each column is, and what a call does with it.

A container describes its columns as a :class:`Schema`, in which roles follow from types alone. A
call then applies :func:`assign_roles` once, and everything after that reads the result.
"""

from gpusmote.schema.columns import Column, Role, Schema, Type
from gpusmote.schema.roles import assign_roles

__all__ = ["Column", "Role", "Schema", "Type", "assign_roles"]
