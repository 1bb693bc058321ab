# Bad input, lost peers and hostile surroundings.
SUITES += tests/faults/joining
