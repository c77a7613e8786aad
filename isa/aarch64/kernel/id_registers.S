/* Reads the host's ID registers, for features.c. Both programs have it. */
    .text
    .globl  arm_read_id_register
    .hidden arm_read_id_register
    .type   arm_read_id_register, %function

/* arm_read_id_register(8 * CRm + op2). The kernel emulates these reads. */
arm_read_id_register:
    adr     x1, 1f
    add     x1, x1, w0, uxtw #3
    br      x1
1:  .irp    crm, 0, 1, 2, 3, 4, 5, 6, 7
    .irp    op2, 0, 1, 2, 3, 4, 5, 6, 7
    mrs     x0, s3_0_c0_c\crm\()_\op2
    ret
    .endr
    .endr

    .section .note.GNU-stack, "", %progbits
