# Plans, their lowering and the checker.
SUITES += tests/plans/algorithms
SUITES += tests/plans/broken_plans
SUITES += tests/plans/broken_programs
SUITES += tests/plans/passes
EXTRA_DIST += tests/plans/stock.h

SUITES += tests/plans/check_command
check_LTLIBRARIES += tests/plans/careless.la
tests_plans_careless_la_LDFLAGS = $(MOCK_FLAGS)
tests_plans_careless_la_LIBADD = libtutti.la
SUITES += tests/plans/survey
SUITES += tests/plans/hier
SUITES += tests/plans/levels
tests_plans_levels_LDFLAGS = $(AM_LDFLAGS) -Wl,--export-dynamic-symbol=hwloc_get_api_version

# Modules from outside the tree, each in a folder of its own.
SUITES += tests/plans/proofs
check_LTLIBRARIES += tests/plans/drafts/drafts.la tests/plans/rebuilt/drafts.la
tests_plans_drafts_drafts_la_SOURCES = tests/plans/drafts.c
tests_plans_drafts_drafts_la_LDFLAGS = $(MOCK_FLAGS)
tests_plans_drafts_drafts_la_LIBADD = libtutti.la
tests_plans_rebuilt_drafts_la_SOURCES = tests/plans/drafts.c
tests_plans_rebuilt_drafts_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) -DREBUILT
tests_plans_rebuilt_drafts_la_LDFLAGS = $(MOCK_FLAGS)
tests_plans_rebuilt_drafts_la_LIBADD = libtutti.la
