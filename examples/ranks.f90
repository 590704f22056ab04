! Each MPI rank takes a card of its own. If any finds none, all give up together.
!
!     mpifort $(pkg-config --variable=fortran_module gpuset) ranks.f90 $(pkg-config --libs gpuset)
program ranks
    use, intrinsic :: iso_fortran_env, only: error_unit
    use mpi
    use gpuset
    implicit none
    type(gpuset_gpus) :: lease
    integer :: rank, status, worst, ierror

    call MPI_Init(ierror)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)

    call gpuset_acquire(lease, status, context=.true.)
    if (status /= GPUSET_OK) write (error_unit, '(a,i0,2a)') 'rank ', rank, ': ', gpuset_error()
    call MPI_Allreduce(status, worst, 1, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, ierror)

    if (worst == GPUSET_OK) then
        print '(a,i0,a,i0,3a)', 'rank ', rank, ' is on GPU ', gpuset_index(lease, 1), &
            ' (', gpuset_uuid(lease, 1), ')'
    end if

    call gpuset_release(lease)
    call MPI_Finalize(ierror)
    if (worst /= GPUSET_OK) stop 1
end program ranks
