/* Spawns two worlds of itself, the second with a variable of its own, and sends each a message. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void greet(MPI_Comm children) {
    MPI_Bcast(&(int){42}, 1, MPI_INT, MPI_ROOT, children);
    MPI_Comm_disconnect(&children);
}

#if OMPI_MAJOR_VERSION >= 5
#define VARIABLES_KEY "PMIX_ENVAR"
#else
#define VARIABLES_KEY "env"
#endif

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm parent, children;
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        int value;
        MPI_Bcast(&value, 1, MPI_INT, 0, parent);
        printf("%d %s\n", value, getenv("GREETING") ? getenv("GREETING") : "plain");
        MPI_Comm_disconnect(&parent);
    } else {
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children,
                       MPI_ERRCODES_IGNORE);
        greet(children);
        MPI_Info info;
        MPI_Info_create(&info);
        MPI_Info_set(info, VARIABLES_KEY, "GREETING=hello");
        MPI_Comm_spawn_multiple(1, argv, MPI_ARGVS_NULL, &(int){1}, &info, 0, MPI_COMM_WORLD,
                                &children, MPI_ERRCODES_IGNORE);
        MPI_Info_free(&info);
        greet(children);
    }
    MPI_Finalize();
    return 0;
}
