! Makes each of the module's calls on the simulated desktop.
program calls
    use gpuset
    implicit none
    type(gpuset_gpus) :: gpus, lease
    integer :: status, i
    character(len=200) :: message
    character(len=20) :: padded = 'cuda:0'

    print '(a)', gpuset_version()
    call gpuset_list(gpus, status)
    do i = 1, gpuset_count(gpus)
        print '(2(i0,"|"),5(a,"|"),i0,"|",i0)', gpuset_index(gpus, i), gpuset_cuda_index(gpus, i), &
            gpuset_label(gpus, i), gpuset_uuid(gpus, i), gpuset_pci_bus_id(gpus, i), &
            gpuset_name(gpus, i), gpuset_state(gpus, i), gpuset_memory_total(gpus, i), &
            gpuset_memory_free(gpus, i)
    end do
    call gpuset_release(gpus)
    call gpuset_list(gpus, status, padded)
    print '(2a)', gpuset_label(gpus, 1), gpuset_label(gpus, 2)
    call gpuset_release(gpus)

    call gpuset_current(gpus, status)
    message = gpuset_error()
    print '(l1,1x,a)', status == GPUSET_NO_CONTEXT, message(1:14)
    call gpuset_acquire(lease, status, mem='20')
    message = gpuset_error()
    print '(l1,1x,a)', status == GPUSET_INVALID, message(1:4)

    call gpuset_acquire(lease, status, count=1, exclude='1', model='2080', min_cc='7.5', mem='1G', &
                        share=.true., wait='0', ids='uuid', ignore_mask=.true., note='two words')
    print '(a,1x,a)', gpuset_label(lease, 1), gpuset_state(lease, 1)
    call gpuset_release(lease)

    call gpuset_acquire(lease, status, context=.true.)
    call gpuset_current(gpus, status)
    print '(2(i0,1x),a)', gpuset_index(gpus, 1), gpuset_cuda_index(gpus, 1), gpuset_state(gpus, 1)
    call gpuset_release(gpus)
    call gpuset_acquire(gpus, status, devices='1', wait='0')
    print '(l1)', status == GPUSET_BUSY
    call gpuset_release(lease)
    call gpuset_release(lease)
    print '(i0)', gpuset_count(lease)
end program calls
