"""What each column is, and what a call does with it.

A container describes its columns as a :class:`Schema`, in which roles follow from types alone. A
call then applies :func:`assign_roles` once, and goes on with ``table.with_schema(schema)``. That is
a new table, so nothing is changed in place. Dask sends the same schema to its workers, and the
command applies the same rule before it decides how to parse a file's cells.

====================  ========  ===========================  ===================================
Role                  Measured  A new row's value            Positions in the schema
====================  ========  ===========================  ===================================
Number, time, vector  Yes       Interpolated                 ``numeric``, ``times``, ``vectors``
Category              Yes       The seed row's, or a vote's  ``categories``
Copied                No        The seed row's               ``unmeasured``
Label, a form of y    No        It follows y                 ``labels``, also in ``unmeasured``
====================  ========  ===========================  ===================================
"""

from gpusmote.schema.columns import Role, Schema, Type
from gpusmote.schema.roles import assign_roles

__all__ = ["Role", "Schema", "Type", "assign_roles"]
