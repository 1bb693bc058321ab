/* An MPI for one process, with no PMPI_ names, such as solvers ship; or with USER, a module that
 * calls it. */
#include <stddef.h>

int MPI_Init(int *argc, char ***argv);
int MPI_Allreduce(const int *from, int *to, int count, char type, char op, short comm);

#ifdef USER
int run(void)
{
    int value = 5, result = 0;

    return MPI_Init(NULL, NULL) != 7 || MPI_Allreduce(&value, &result, 1, 'i', '+', -3) != 0 ||
           MPI_Allreduce(&result, &value, 1, 'i', '+', -3) != 0 || value != 5;
}
#else
int MPI_Init(int *argc, char ***argv)
{
    return argc || argv ? 1 : 7;
}

int MPI_Allreduce(const int *from, int *to, int count, char type, char op, short comm)
{
    *to = *from;
    return count != 1 || type != 'i' || op != '+' || comm != -3;
}
#endif
