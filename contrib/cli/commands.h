/* The subcommands of `tutti`. Each gets the arguments from its own name on. */
#pragma once

enum { EXIT_USAGE = 2 };

typedef struct {
    const char *name, *summary;
    int (*main)(int argc, char **argv);
} command_t;

/* Adds a subcommand to the table, which the linker collects. */
#define COMMAND(name, summary, main)                                                               \
    static const command_t command = {name, summary, main};                                        \
    __attribute__((used, section("tutti_commands"))) static const command_t *const listed = &command
