"""One command that tests and times gpusmote on a GPU, in at most eight minutes.

    python -m tests.card                  writes card.json
    python -m tests.card tables FILE...   prints such files as Markdown

Run it from the root of a checkout, on a card that nothing else is using, since it fills the memory.
It needs CuPy, scikit-learn, tqdm and pytest, and no network. It skips what needs FAISS, pandas,
torch or compute-sanitizer where those are missing.

The stages (`stages.py`) go from the greatest risk to the least. Each has a process and a time limit
of its own, so an abort or a hang loses only the rest of that stage. The file is written again after
each stage. Its `real_card` is false if the emulator or `tests.hostcuda` stood in for a GPU. The
stages then run at tiny sizes, and the tables leave their timings out.

To send a file in, add it to `benchmarks/results/` in a pull request. Read it first: the output of a
stage that failed may name folders of your machine.
"""
