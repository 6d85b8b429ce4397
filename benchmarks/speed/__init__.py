"""Time everything that users call, beside its peers: python -m benchmarks.speed --help"""
