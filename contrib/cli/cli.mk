tutti_SOURCES = contrib/cli/commands.h contrib/cli/main.c
tutti_CPPFLAGS = $(PUBLIC_CPPFLAGS) $(JANSSON_CFLAGS)
tutti_LDADD = libtutti.la $(JANSSON_LIBS) -lm
