# Bad input, lost peers and hostile surroundings.
SUITES += tests/faults/joining
SUITES += tests/faults/arguments tests/faults/resources tests/faults/surroundings
