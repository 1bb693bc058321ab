# Plans, their lowering and the checker.
SUITES += tests/plans/algorithms
SUITES += tests/plans/broken_plans
SUITES += tests/plans/broken_programs
EXTRA_DIST += tests/plans/stock.h
