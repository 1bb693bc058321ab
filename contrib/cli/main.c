/* The `tutti` command: finds the subcommand and runs it. */
#include <stdio.h>
#include <string.h>
#include <tutti.h>

#include "commands.h"

extern const command_t *const first_command[] __asm__("__start_tutti_commands");
extern const command_t *const end_of_commands[] __asm__("__stop_tutti_commands");

static void usage(FILE *out)
{
    fputs("usage: tutti COMMAND [ARGUMENT...]\n\n", out);
    for (const command_t *const *entry = first_command; entry != end_of_commands; entry++)
        fprintf(out, "  %-9s %s\n", (*entry)->name, (*entry)->summary);
    fputs("\n`tutti COMMAND --help` describes one.\n", out);
}

static int print_version(int argc, char **argv)
{
    (void)argc;
    (void)argv;
    printf("tutti %s\n", tutti_version());
    return 0;
}

COMMAND("version", "print the version", print_version);

int main(int argc, char **argv)
{
    if (argc < 2) {
        usage(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
        strcmp(argv[1], "help") == 0) {
        usage(stdout);
        return 0;
    }
    if (strcmp(argv[1], "--version") == 0)
        return print_version(argc, argv);
    for (const command_t *const *entry = first_command; entry != end_of_commands; entry++)
        if (strcmp(argv[1], (*entry)->name) == 0)
            return (*entry)->main(argc - 1, argv + 1);
    fprintf(stderr, "tutti: there is no command \"%s\"\n\n", argv[1]);
    usage(stderr);
    return EXIT_USAGE;
}
