/* A program with no MPI of its own. It loads each module that it is given, and runs that. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        void *module = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
        int (*run)(void) = module ? dlsym(module, "run") : NULL;

        if (!run || run() != 0) {
            fprintf(stderr, "%s: %s\n", argv[i], run ? "a wrong result" : dlerror());
            return 1;
        }
    }
    return 0;
}
