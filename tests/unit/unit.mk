# Single parts of the runtime, and the scripts.
SUITES += tests/unit/base
SUITES += tests/unit/harness
SUITES += tests/unit/config_file
SUITES += tests/unit/settings
SUITES += tests/unit/values tests/unit/typing
SUITES += tests/unit/release tests/unit/quick_libtool
SUITES += tests/unit/selection tests/unit/tune
EXTRA_DIST += tests/unit/selecting.h
SUITES += tests/unit/tuned
EXTRA_DIST += tests/unit/tuned-0.1.cfg
SUITES += tests/unit/joining_cost
SUITES += tests/unit/hosts
SUITES += tests/unit/messages tests/unit/requests tests/unit/results tests/unit/teams
tests_unit_results_LDADD = $(WITH_LIBTUTTI) -lm
SUITES += tests/unit/first_program
SUITES += tests/unit/gpu_check
SUITES += tests/unit/hash_table
