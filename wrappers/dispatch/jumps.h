/* The exported functions, in assembly: a jump leaves the program's arguments and return address as
 * they are, whatever their number and types. Only the generated list of exports includes this.
 *
 * A function's rs_export goes to rs_settle in a scratch register. */
#pragma once

/* clang-format off */
#if defined(__x86_64__)

#define RS_LANDING "endbr64\n"
#define RS_NOTE_SITE \
    "mov rs_dispatch_fortran_site@gottpoff(%rip), %r11\n mov (%rsp), %r10\n mov %r10, %fs:(%r11)\n"
#define RS_JUMP(export) \
    "lea " export "(%rip), %r11\n mov (%r11), %r10\n test %r10, %r10\n jz rs_settle\n jmp *%r10\n"
#define RS_PUSH(name) "push %" #name "\n .cfi_adjust_cfa_offset 8\n"
#define RS_POP(name) "pop %" #name "\n .cfi_adjust_cfa_offset -8\n"
#define RS_SETTLE \
    RS_PUSH(rdi) RS_PUSH(rsi) RS_PUSH(rdx) RS_PUSH(rcx) RS_PUSH(r8) RS_PUSH(r9) RS_PUSH(rax) \
    "mov %r11, %rdi\n call rs_dispatch_settle\n mov %rax, %r10\n" \
    RS_POP(rax) RS_POP(r9) RS_POP(r8) RS_POP(rcx) RS_POP(rdx) RS_POP(rsi) RS_POP(rdi) \
    "jmp *%r10\n"

#elif defined(__aarch64__)

#define RS_LANDING "hint 34\n" /* bti c */
#define RS_NOTE_SITE \
    "mrs x16, tpidr_el0\n adrp x17, :gottprel:rs_dispatch_fortran_site\n" \
    "ldr x17, [x17, #:gottprel_lo12:rs_dispatch_fortran_site]\n str x30, [x16, x17]\n"
#define RS_JUMP(export) \
    "adrp x17, " export "\n add x17, x17, :lo12:" export "\n ldar x16, [x17]\n" \
    "cbz x16, rs_settle\n br x16\n"
#define RS_SETTLE \
    "stp x29, x30, [sp, #-80]!\n .cfi_adjust_cfa_offset 80\n .cfi_rel_offset x30, 8\n" \
    "stp x0, x1, [sp, #16]\n stp x2, x3, [sp, #32]\n stp x4, x5, [sp, #48]\n stp x6, x7, [sp, #64]\n" \
    "mov x0, x17\n bl rs_dispatch_settle\n mov x16, x0\n" \
    "ldp x0, x1, [sp, #16]\n ldp x2, x3, [sp, #32]\n ldp x4, x5, [sp, #48]\n ldp x6, x7, [sp, #64]\n" \
    "ldp x29, x30, [sp], #80\n .cfi_adjust_cfa_offset -80\n .cfi_restore x30\n br x16\n"

#else
#error "rankscope runs on x86-64 and aarch64"
#endif

#define RS_FUNCTION(name, code) \
    ".pushsection .text\n .balign 16\n .type " name ", %function\n" name ":\n .cfi_startproc\n" \
    code ".cfi_endproc\n .size " name ", . - " name "\n .popsection\n"

#define RS_EXPORT(name, first) \
    __asm__(".pushsection .data\n .balign 8\n .L" #name ": .quad 0\n .asciz \"" #name "\"\n" \
            ".popsection\n .globl " #name "\n" \
            RS_FUNCTION(#name, RS_LANDING first RS_JUMP(".L" #name)));
#define RS_EXPORT_C(name) RS_EXPORT(name, "")
#define RS_EXPORT_FORTRAN(name) RS_EXPORT(name, RS_NOTE_SITE)

__asm__(RS_FUNCTION("rs_settle", RS_SETTLE));
/* clang-format on */
