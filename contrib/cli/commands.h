/* The subcommands of `tutti`. Each gets the arguments from its own name on. */
#pragma once

#include <errno.h>

enum { EXIT_USAGE = 2 };

/* A shell's, for a program that execvp could not start. */
static inline int exit_status_of_exec(int error)
{
    return error == ENOENT || error == ENOTDIR ? 127 : 126;
}

typedef struct {
    const char *name, *summary;
    int (*main)(int argc, char **argv);
} command_t;

/* Adds a subcommand to the table, which the linker collects. */
#define COMMAND(name, summary, main)                                                               \
    static const command_t command = {name, summary, main};                                        \
    __attribute__((used, section("tutti_commands"))) static const command_t *const listed = &command
