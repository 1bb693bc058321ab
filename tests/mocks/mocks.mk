# Modules for tests alone, which land in MOCK_DIR. Each takes three lines:
#     check_LTLIBRARIES += tests/mocks/name.la
#     tests_mocks_name_la_LDFLAGS = $(MOCK_FLAGS)
#     tests_mocks_name_la_LIBADD = libtutti.la
