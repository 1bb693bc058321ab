! Collectives through one of Fortran's three bindings.
module operations
    implicit none
contains
    ! It keeps the operand of the lower ranks, and so does not commute.
#ifdef WITH_MPI_F08
    subroutine keep_first(from, to, length, datatype)
        use, intrinsic :: iso_c_binding, only: c_ptr, c_f_pointer
        use mpi_f08
        type(c_ptr), value :: from, to
        integer :: length
        type(MPI_Datatype) :: datatype
        integer, pointer :: left(:), right(:)

        if (datatype /= MPI_INTEGER) error stop "the op's datatype"
        call c_f_pointer(from, left, [length])
        call c_f_pointer(to, right, [length])
        right = left
    end subroutine
#else
    subroutine keep_first(left, right, length, datatype)
        integer :: length, datatype, left(length), right(length)

        right = left
    end subroutine
#endif
end module

program collectives
    use operations
#if defined WITH_MPI_F08
    use mpi_f08
    implicit none
    type(MPI_Comm) :: copy
    type(MPI_Op) :: op
    type(MPI_Request) :: request
#elif defined WITH_MPI
    use mpi
    implicit none
    integer :: copy, op, request
#else
    implicit none
    include 'mpif.h'
    integer :: copy, op, request
#endif
    integer :: rank, error, total, first, all(3), every_other(6)
    double precision :: pair(2)
    logical :: any_rank

    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, error)
    call MPI_Ibarrier(copy, request, error)
    call MPI_Barrier(copy, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)

    total = rank + 1
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, copy, error)
    if (total /= 6) error stop "the sum"
    call MPI_Allreduce(rank == 1, any_rank, 1, MPI_LOGICAL, MPI_LOR, copy, error)
    if (.not. any_rank) error stop "the logical or"
    pair = [dble(abs(rank - 1)), dble(rank)]
    call MPI_Allreduce(MPI_IN_PLACE, pair, 1, MPI_2DOUBLE_PRECISION, MPI_MINLOC, copy, error)
    if (any(pair /= [0, 1])) error stop "the least value"
    call MPI_Op_create(keep_first, .false., op, error)
    call MPI_Allreduce(rank + 7, first, 1, MPI_INTEGER, op, MPI_COMM_WORLD, error)
    if (first /= 7) error stop "the user's op"
    call MPI_Scan(rank + 1, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    if (total /= (rank + 1) * (rank + 2) / 2) error stop "the scan"

    all = -1
    call MPI_Gatherv(rank, 1, MPI_INTEGER, all, [1, 1, 1], [2, 1, 0], MPI_INTEGER, 1, copy, error)
    if (rank == 1 .and. any(all /= [2, 1, 0])) error stop "the gather"
    every_other = rank
    call MPI_Bcast(every_other(1:6:2), 3, MPI_INTEGER, 2, copy, error)
    if (any(every_other /= [2, rank, 2, rank, 2, rank])) error stop "the broadcast of a section"

    call MPI_Op_free(op, error)
    call MPI_Comm_free(copy, error)
    call MPI_Finalize(error)
end program
