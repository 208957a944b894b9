"""The parts of the exact search that the CPU and a GPU share."""
