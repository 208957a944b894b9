"""The one path that every way in takes.

prepare(sampler, X, y) -> Problem -> sampler.plan(problem) -> Plan -> Executor -> containers
"""
