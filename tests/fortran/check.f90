! Ends the program unless the condition holds. It is external, so that programs of every binding can call it.
subroutine check(condition, what)
    use, intrinsic :: iso_fortran_env, only: error_unit
    implicit none
    logical, intent(in) :: condition
    character(len=*), intent(in) :: what
    if (condition) return
    write (error_unit, '(2a)') 'failed: ', what
    error stop 1
end subroutine
