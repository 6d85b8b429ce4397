"""The command line: a thin layer over the Python interface, and the only user of Hydra."""
