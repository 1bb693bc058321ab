# Bad input, lost peers and hostile surroundings.
SUITES += tests/faults/joining tests/faults/joining_hosts tests/faults/ids
SUITES += tests/faults/keys tests/faults/job_names
SUITES += tests/faults/trace_files tests/faults/trace_jobs
EXTRA_DIST += tests/faults/trace_version_1
SUITES += tests/faults/arguments tests/faults/resources tests/faults/surroundings
SUITES += tests/faults/loss tests/faults/late_ranks tests/faults/aborts
SUITES += tests/faults/mismatch tests/faults/shrink tests/faults/terms
EXTRA_DIST += tests/faults/failing.h tests/faults/joining.h tests/faults/processes.h
SUITES += tests/faults/chaos tests/faults/cuts tests/faults/endings
SUITES += tests/faults/grow tests/faults/grow_chaos
SUITES += tests/faults/stragglers tests/faults/numbers tests/faults/control
SUITES += tests/faults/changed_bytes
tests_faults_changed_bytes_LDFLAGS = $(AM_LDFLAGS) -export-dynamic
SUITES += tests/faults/late_bytes
tests_faults_late_bytes_LDFLAGS = $(AM_LDFLAGS) -export-dynamic
SUITES += tests/faults/grow_deaths
tests_faults_grow_deaths_LDFLAGS = $(AM_LDFLAGS) -export-dynamic
