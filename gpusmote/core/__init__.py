"""The one path that every way in takes.

container -> Schema -> Problem -> Plan -> Executor -> container
"""
