# Single parts of the runtime and of the command.
SUITES += tests/unit/base
SUITES += tests/unit/harness
SUITES += tests/unit/config_file
SUITES += tests/unit/info
SUITES += tests/unit/settings
SUITES += tests/unit/values
SUITES += tests/unit/selection tests/unit/tune tests/unit/explain
EXTRA_DIST += tests/unit/selecting.h
SUITES += tests/unit/sockets
SUITES += tests/unit/run
tests_unit_run_SOURCES = tests/unit/run.c contrib/cli/run_cores.c
SUITES += tests/unit/bench
SUITES += tests/unit/joining_cost
SUITES += tests/unit/hosts
SUITES += tests/unit/messages tests/unit/requests tests/unit/results tests/unit/teams
tests_unit_results_LDADD = $(WITH_LIBTUTTI) -lm
