# The MPI plugin. The suite builds program/ and loading/ itself, with each MPI's own compiler.
SUITES += tests/mpi/mpi
tests_mpi_mpi_SOURCES = \
	tests/mpi/errors.c \
	tests/mpi/loading.c \
	tests/mpi/mpi.c \
	tests/mpi/mpirun.c \
	tests/mpi/mpirun.h
