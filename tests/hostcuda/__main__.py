"""`python -m tests.hostcuda ARGS` is `python ARGS` on the pretend card, as are its children.

With no arguments, it runs the tests that gain most from the real libraries.
"""

import os
import sys
from pathlib import Path

from tests import emulator

_TESTS = (
    "tests/hostcuda",
    "tests/gpu/test_real_frames.py",
    "tests/gpu/test_faiss_engine.py",
    "tests/gpu/test_little_memory.py",
    "tests/gpu/test_arena.py",
    "tests/gpu/test_busy_streams.py",
    "tests/gpu/test_full_card.py",
)

arguments = sys.argv[1:] or ["-m", "pytest", "-q", "-n", "auto", "--tb=native", *_TESTS]
environment = emulator.environment(startup=Path(__file__).with_name("startup"))
os.execve(sys.executable, [sys.executable, *arguments], environment)
