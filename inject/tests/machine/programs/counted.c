// Executes a known number of additions: 60 at the top of `rungs`, 120 in its middle and 180 at its foot.
#include <stdio.h>

// It is entered by a computed jump, at places that no direct branch names.
double rungs(long skip);
__asm__(".text; .globl rungs; .type rungs, @function; rungs:"
        "pxor %xmm0, %xmm0; lea 1f(%rip), %rax; lea (%rax,%rdi,8), %rax; jmp *%rax;"
        "1: addsd one(%rip), %xmm0; addsd one(%rip), %xmm0; addsd one(%rip), %xmm0;"
        "ret; .size rungs, . - rungs");
const double one = 1;

int main(void) {
    for (int call = 0; call < 180; call++) printf("%a\n", rungs(call % 3));
}
