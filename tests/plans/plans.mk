# Plans, their lowering and the checker.
SUITES += tests/plans/algorithms
SUITES += tests/plans/broken_plans
SUITES += tests/plans/broken_programs
EXTRA_DIST += tests/plans/stock.h

SUITES += tests/plans/check_command
check_LTLIBRARIES += tests/plans/careless.la
tests_plans_careless_la_LDFLAGS = $(MOCK_FLAGS)
tests_plans_careless_la_LIBADD = libtutti.la
SUITES += tests/plans/survey
SUITES += tests/plans/hier
