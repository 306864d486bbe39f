// Calls, a million times, functions that are shorter than a jump or are returned to at once.
#include <stdio.h>

int outer(const int *);
__asm__(".text; .type inner, @function; inner: mov (%rdi), %eax; ret; .size inner, . - inner;"
        ".type outer, @function; outer: call inner; ret; .size outer, . - outer;"
        ".type after, @function; after: ret; .size after, . - after");

int main(void) {
    static const _Alignas(8) int values[2] = {1, 2};
    long sum = 0;
    for (int call = 0; call < 1000000; call++) sum += outer(values);
    printf("%ld\n", sum);
}
