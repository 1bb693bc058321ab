# The life cycle of teams and requests, their timeouts, and their costs in great numbers.
SUITES += tests/life/ending tests/life/growth tests/life/sequences tests/life/timeouts
SUITES += tests/life/flat tests/life/forks tests/life/unreceived
EXTRA_DIST += tests/life/posting.h
