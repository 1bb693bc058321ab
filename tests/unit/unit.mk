# Single parts of the runtime and of the command.
SUITES += tests/unit/base
SUITES += tests/unit/harness
