# What is public: the installed files, the symbols and the structs.
SUITES += tests/abi/descriptors
SUITES += tests/abi/loader
SUITES += tests/abi/install
tests_abi_install_SOURCES = tests/abi/install.c tests/abi/installed.h tests/abi/outside.c
CLEANFILES += tests/abi/installed.tar
