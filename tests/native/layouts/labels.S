/* One call of getppid, under functions that are declared in each way that assembly allows. */

.macro calls callee
    .cfi_startproc
    sub $8, %rsp
    .cfi_adjust_cfa_offset 8
    call \callee
    xor %eax, %eax
    add $8, %rsp
    .cfi_adjust_cfa_offset -8
    ret
    .cfi_endproc
.endm

.macro calls_without_table callee
    push %rbp
    mov %rsp, %rbp
    call \callee
    pop %rbp
    ret
.endm

    .text
    .globl main
    .type main, @function
main:
    calls no_size
    .size main, . - main

    .type no_size, @function
no_size:
    calls no_type

no_type:
    calls bare
    .size no_type, . - no_type

bare:
    calls_without_table as_data

    .type as_data, @object
as_data:
    calls weak
    .size as_data, . - as_data

    .weak weak
    .type weak, @function
weak:
    calls labelled
    .size weak, . - weak

    .type labelled, @function
labelled:
    nop
label_within:
    calls_without_table nested
    .size labelled, . - labelled

    .type enclosing, @function
enclosing:
    nop
    .type nested, @function
nested:
    calls .Lafter_the_nested
    .size nested, . - nested
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9
    .type nested\number, @function
nested\number:
    ret
    .size nested\number, 1
    .endr
.Lafter_the_nested:
    calls getppid@PLT
    .size enclosing, . - enclosing

    .section .note.GNU-stack, "", @progbits
