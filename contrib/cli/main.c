/* The `tutti` command: finds the subcommand and runs it. */
#include <stdio.h>
#include <string.h>
#include <tutti.h>

#include "commands.h"
#include "flags.h"

extern const command_t *const first_command[] __asm__("__start_tutti_commands");
extern const command_t *const end_of_commands[] __asm__("__stop_tutti_commands");

static void usage(FILE *out)
{
    fputs("usage: tutti COMMAND [ARGUMENT...]\n\n", out);
    for (const command_t *const *entry = first_command; entry != end_of_commands; entry++)
        fprintf(out, "  %-9s %s\n", (*entry)->name, (*entry)->summary);
    fputs("\n`tutti help COMMAND` describes one.\n", out);
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static int print_version(int argc, char **argv)
{
    if (argc > 1 && asks_for_help(argv[1]))
        puts("usage: tutti version\n\nPrints the version of the library.");
    else
        printf("tutti %s\n", tutti_version());
    return 0;
}

COMMAND("version", "print the version", print_version);

static int run_command(int argc, char **argv)
{
    for (const command_t *const *entry = first_command; entry != end_of_commands; entry++) {
        if (strcmp(argv[0], (*entry)->name) == 0) {
            name_command((*entry)->name);
            return (*entry)->main(argc, argv);
        }
    }
    fprintf(stderr, "tutti: there is no command \"%s\"\n\n", argv[0]);
    usage(stderr);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    static char help_flag[] = "--help";

    if (argc < 2) {
        usage(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0)
        return print_version(1, argv);
    if (!asks_for_help(argv[1]))
        return run_command(argc - 1, argv + 1);
    if (argc > 2 && !asks_for_help(argv[2]))
        return run_command(2, (char *[]){argv[2], help_flag, NULL});
    usage(stdout);
    return 0;
}
