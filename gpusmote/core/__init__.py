"""The one path that every way in takes.

container -> Schema -> prepare(settings, rows, y) -> Problem -> Plan -> Executor -> container
"""
