! libgpuset for Fortran 2003. Compile this file with your program, and link with -lgpuset.
! The calls are those of gpuset.h, except that positions count from 1, unknown text is empty, and a
! request is given by optional arguments. GPU and device numbers still count from 0.
module gpuset
    use, intrinsic :: iso_c_binding
    implicit none
    private
    public :: gpuset_list, gpuset_current, gpuset_acquire, gpuset_release, gpuset_count, &
              gpuset_index, gpuset_cuda_index, gpuset_label, gpuset_uuid, gpuset_pci_bus_id, &
              gpuset_name, gpuset_state, gpuset_memory_total, gpuset_memory_free, gpuset_error, &
              gpuset_version, gpuset_variable

    integer, parameter, public :: GPUSET_OK = 0, GPUSET_BUSY = 1, GPUSET_NO_CONTEXT = 2, &
                                  GPUSET_INVALID = 3, GPUSET_IMPOSSIBLE = 4, GPUSET_DRIVER = 5, &
                                  GPUSET_SYSTEM = 6

    type, public :: gpuset_gpus
        private
        type(c_ptr) :: handle = c_null_ptr
    end type

    interface
        function c_list(devices, gpus) bind(c, name='gpuset_list')
            import
            type(c_ptr), value :: devices
            type(c_ptr), intent(out) :: gpus
            integer(c_int) :: c_list
        end function
        function c_current(gpus) bind(c, name='gpuset_current')
            import
            type(c_ptr), intent(out) :: gpus
            integer(c_int) :: c_current
        end function
        function c_acquire(request, on_wait, data, gpus) bind(c, name='gpuset_acquire')
            import
            type(c_ptr), intent(in) :: request(*)
            type(c_funptr), value :: on_wait
            type(c_ptr), value :: data
            type(c_ptr), intent(out) :: gpus
            integer(c_int) :: c_acquire
        end function
        function c_acquire_context(request, on_wait, data, gpus) bind(c, name='gpuset_acquire_context')
            import
            type(c_ptr), intent(in) :: request(*)
            type(c_funptr), value :: on_wait
            type(c_ptr), value :: data
            type(c_ptr), intent(out) :: gpus
            integer(c_int) :: c_acquire_context
        end function
        subroutine c_release(gpus) bind(c, name='gpuset_release')
            import
            type(c_ptr), value :: gpus
        end subroutine
        function c_count(gpus) bind(c, name='gpuset_count')
            import
            type(c_ptr), value :: gpus
            integer(c_int) :: c_count
        end function
        function c_index(gpus, at) bind(c, name='gpuset_index')
            import
            type(c_ptr), value :: gpus
            integer(c_int), value :: at
            integer(c_int) :: c_index
        end function
        function c_cuda_index(gpus, at) bind(c, name='gpuset_cuda_index')
            import
            type(c_ptr), value :: gpus
            integer(c_int), value :: at
            integer(c_int) :: c_cuda_index
        end function
        function c_memory_total(gpus, at) bind(c, name='gpuset_memory_total')
            import
            type(c_ptr), value :: gpus
            integer(c_int), value :: at
            integer(c_int64_t) :: c_memory_total
        end function
        function c_memory_free(gpus, at) bind(c, name='gpuset_memory_free')
            import
            type(c_ptr), value :: gpus
            integer(c_int), value :: at
            integer(c_int64_t) :: c_memory_free
        end function
        function c_label(gpus, at) bind(c, name='gpuset_label')
            import
            type(c_ptr), value :: gpus
            integer(c_int), value :: at
            type(c_ptr) :: c_label
        end function
        function c_uuid(gpus, at) bind(c, name='gpuset_uuid')
            import
            type(c_ptr), value :: gpus
            integer(c_int), value :: at
            type(c_ptr) :: c_uuid
        end function
        function c_pci_bus_id(gpus, at) bind(c, name='gpuset_pci_bus_id')
            import
            type(c_ptr), value :: gpus
            integer(c_int), value :: at
            type(c_ptr) :: c_pci_bus_id
        end function
        function c_name(gpus, at) bind(c, name='gpuset_name')
            import
            type(c_ptr), value :: gpus
            integer(c_int), value :: at
            type(c_ptr) :: c_name
        end function
        function c_state(gpus, at) bind(c, name='gpuset_state')
            import
            type(c_ptr), value :: gpus
            integer(c_int), value :: at
            type(c_ptr) :: c_state
        end function
        function c_variable(gpus, at) bind(c, name='gpuset_variable')
            import
            type(c_ptr), value :: gpus
            integer(c_int), value :: at
            type(c_ptr) :: c_variable
        end function
        function c_error() bind(c, name='gpuset_error')
            import
            type(c_ptr) :: c_error
        end function
        function c_version() bind(c, name='gpuset_version')
            import
            type(c_ptr) :: c_version
        end function
        function c_strlen(text) bind(c, name='strlen')
            import
            type(c_ptr), value :: text
            integer(c_size_t) :: c_strlen
        end function
    end interface

contains

    subroutine copy_text(address, text)
        type(c_ptr), intent(in) :: address
        character(len=:), allocatable, intent(out) :: text
        character(kind=c_char), pointer :: letters(:)
        text = ''
        if (.not. c_associated(address)) return
        call c_f_pointer(address, letters, [c_strlen(address)])
        text = transfer(letters, repeat(' ', size(letters)))
    end subroutine

    subroutine gpuset_list(gpus, status, devices)
        type(gpuset_gpus), intent(out) :: gpus
        integer, intent(out) :: status
        character(len=*), intent(in), optional :: devices
        character(kind=c_char), allocatable, target :: letters(:)
        if (present(devices)) then
            allocate (letters(len_trim(devices) + 1))
            letters(:) = transfer(trim(devices)//c_null_char, letters)
            status = c_list(c_loc(letters), gpus%handle)
        else
            status = c_list(c_null_ptr, gpus%handle)
        end if
    end subroutine

    subroutine gpuset_current(gpus, status)
        type(gpuset_gpus), intent(out) :: gpus
        integer, intent(out) :: status
        status = c_current(gpus%handle)
    end subroutine

    ! wait='0' gives up at once. context=.true. is gpuset_acquire_context.
    subroutine gpuset_acquire(gpus, status, count, devices, exclude, model, min_cc, mem, share, &
                              wait, ids, ignore_mask, note, context)
        type(gpuset_gpus), intent(out) :: gpus
        integer, intent(out) :: status
        integer, intent(in), optional :: count
        character(len=*), intent(in), optional :: devices, exclude, model, min_cc, mem, wait, ids, note
        logical, intent(in), optional :: share, ignore_mask, context
        character(len=:), allocatable :: words
        character(len=24) :: digits

        words = ''
        if (present(count)) then
            write (digits, '(i0)') count
            call add_word(words, 'count=', digits)
        end if
        call add_word(words, 'devices=', devices)
        call add_word(words, 'exclude=', exclude)
        call add_word(words, 'model=', model)
        call add_word(words, 'min-cc=', min_cc)
        call add_word(words, 'mem=', mem)
        call add_word(words, 'wait=', wait)
        call add_word(words, 'ids=', ids)
        call add_word(words, 'note=', note)
        if (is_set(share)) call add_word(words, 'share', '')
        if (is_set(ignore_mask)) call add_word(words, 'ignore-mask', '')
        call acquire_by_words(gpus, status, words, is_set(context))
    end subroutine

    logical function is_set(flag)
        logical, intent(in), optional :: flag
        is_set = .false.
        if (present(flag)) is_set = flag
    end function

    subroutine add_word(words, name, setting)
        character(len=:), allocatable, intent(inout) :: words
        character(len=*), intent(in) :: name
        character(len=*), intent(in), optional :: setting
        if (present(setting)) words = words//name//trim(setting)//c_null_char
    end subroutine

    ! Each of the words ends in a null character.
    subroutine acquire_by_words(gpus, status, words, context)
        type(gpuset_gpus), intent(out) :: gpus
        integer, intent(out) :: status
        character(len=*), intent(in) :: words
        logical, intent(in) :: context
        character(kind=c_char), target :: letters(len(words))
        type(c_ptr) :: request(len(words) + 1)
        integer :: at, taken

        letters = transfer(words, letters, len(words))
        request = c_null_ptr
        at = 1
        taken = 0
        do while (at <= len(words))
            taken = taken + 1
            request(taken) = c_loc(letters(at))
            at = at + index(words(at:), c_null_char)
        end do
        if (context) then
            status = c_acquire_context(request, c_null_funptr, c_null_ptr, gpus%handle)
        else
            status = c_acquire(request, c_null_funptr, c_null_ptr, gpus%handle)
        end if
    end subroutine

    subroutine gpuset_release(gpus)
        type(gpuset_gpus), intent(inout) :: gpus
        call c_release(gpus%handle)
        gpus%handle = c_null_ptr
    end subroutine

    integer function gpuset_count(gpus)
        type(gpuset_gpus), intent(in) :: gpus
        gpuset_count = c_count(gpus%handle)
    end function

    function gpuset_index(gpus, at) result(number)
        type(gpuset_gpus), intent(in) :: gpus
        integer, intent(in) :: at
        integer :: number
        number = c_index(gpus%handle, int(at - 1, c_int))
    end function

    function gpuset_cuda_index(gpus, at) result(number)
        type(gpuset_gpus), intent(in) :: gpus
        integer, intent(in) :: at
        integer :: number
        number = c_cuda_index(gpus%handle, int(at - 1, c_int))
    end function

    function gpuset_memory_total(gpus, at) result(number)
        type(gpuset_gpus), intent(in) :: gpus
        integer, intent(in) :: at
        integer(c_int64_t) :: number
        number = c_memory_total(gpus%handle, int(at - 1, c_int))
    end function

    function gpuset_memory_free(gpus, at) result(number)
        type(gpuset_gpus), intent(in) :: gpus
        integer, intent(in) :: at
        integer(c_int64_t) :: number
        number = c_memory_free(gpus%handle, int(at - 1, c_int))
    end function

    function gpuset_label(gpus, at) result(text)
        type(gpuset_gpus), intent(in) :: gpus
        integer, intent(in) :: at
        character(len=:), allocatable :: text
        call copy_text(c_label(gpus%handle, int(at - 1, c_int)), text)
    end function

    function gpuset_uuid(gpus, at) result(text)
        type(gpuset_gpus), intent(in) :: gpus
        integer, intent(in) :: at
        character(len=:), allocatable :: text
        call copy_text(c_uuid(gpus%handle, int(at - 1, c_int)), text)
    end function

    function gpuset_pci_bus_id(gpus, at) result(text)
        type(gpuset_gpus), intent(in) :: gpus
        integer, intent(in) :: at
        character(len=:), allocatable :: text
        call copy_text(c_pci_bus_id(gpus%handle, int(at - 1, c_int)), text)
    end function

    function gpuset_name(gpus, at) result(text)
        type(gpuset_gpus), intent(in) :: gpus
        integer, intent(in) :: at
        character(len=:), allocatable :: text
        call copy_text(c_name(gpus%handle, int(at - 1, c_int)), text)
    end function

    function gpuset_state(gpus, at) result(text)
        type(gpuset_gpus), intent(in) :: gpus
        integer, intent(in) :: at
        character(len=:), allocatable :: text
        call copy_text(c_state(gpus%handle, int(at - 1, c_int)), text)
    end function

    function gpuset_variable(gpus, at) result(text)
        type(gpuset_gpus), intent(in) :: gpus
        integer, intent(in) :: at
        character(len=:), allocatable :: text
        call copy_text(c_variable(gpus%handle, int(at - 1, c_int)), text)
    end function

    function gpuset_error() result(text)
        character(len=:), allocatable :: text
        call copy_text(c_error(), text)
    end function

    function gpuset_version() result(text)
        character(len=:), allocatable :: text
        call copy_text(c_version(), text)
    end function
end module gpuset
