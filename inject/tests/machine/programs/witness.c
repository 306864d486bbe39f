// Runs one function 50 times. Each function leaves only zeros in `out`, unless a fault strikes the one
// instruction of it that its model can strike. The program then tells which bits are set, and when.
#include <dlfcn.h>
#include <stdio.h>

#define FUNCTION(name, body) \
    __asm__(".text; .globl " #name "; .type " #name ", @function; " #name ":" body \
            "; ret; .size " #name ", . - " #name);

// The loaded byte is the offset that was used. The second byte is the offset that is left afterwards.
FUNCTION(load, "mov %rsi, %rdx; xor %ecx, %ecx; movzbl (%rsi,%rcx), %eax;"
               "add %rcx, %rsi; sub %rdx, %rsi; shl $8, %rsi; or %rsi, %rax; mov %rax, out(%rip)")
FUNCTION(quad, "lea (%rdi,%rdi), %rax; mov %rax, out(%rip)")
FUNCTION(high_byte, "mov $0, %ah; mov %ah, out(%rip)")
FUNCTION(scalar, "pxor %xmm1, %xmm1; addsd %xmm1, %xmm1; movups %xmm1, out(%rip)")
FUNCTION(narrowed, "pxor %xmm9, %xmm9; cvtpd2ps %xmm9, %xmm9; movups %xmm9, out(%rip)")
FUNCTION(ymm, "vzeroall; vaddps %ymm2, %ymm2, %ymm13; vmovups %ymm13, out(%rip)")
FUNCTION(cleared, "vzeroall; vpxor %ymm3, %ymm3, %ymm3; vmovups %ymm3, out(%rip)")
FUNCTION(zmm, "vzeroall; vmulpd %zmm2, %zmm2, %zmm5; vmovups %zmm5, out(%rip)")
FUNCTION(masked, "vzeroall; mov $0x92, %eax; kmovw %eax, %k3;"
                 "vaddpd %zmm2, %zmm2, %zmm21{%k3}{z}; vmovups %zmm21, out(%rip)")
FUNCTION(all_masked, "vzeroall; kxorw %k1, %k1, %k1;"
                     "vaddpd %zmm2, %zmm2, %zmm2{%k1}; vmovups %zmm2, out(%rip)")
// Each gathered word is its own index.
FUNCTION(gather_avx2, "vzeroall; vpcmpeqd %ymm3, %ymm3, %ymm3; vpsllq $32, %ymm3, %ymm3;"
                      "vpgatherdd %ymm3, (%rdx,%ymm1,4), %ymm2; vmovups %ymm2, out(%rip)")
FUNCTION(gather_avx512, "vzeroall; mov $0x8005, %eax; kmovw %eax, %k1;"
                        "vpgatherdd (%rdx,%zmm1,4), %zmm2{%k1}; vmovups %zmm2, out(%rip)")

unsigned char out[64];
static _Alignas(256) unsigned char bytes[256];
static int words[256];

int main(int count, char **arguments) {
    void (*function)(long, unsigned char *, int *) = dlsym(dlopen(0, RTLD_NOW), arguments[1]);
    for (int i = 0; i < 256; i++) bytes[i] = words[i] = i;
    for (int call = 1; call <= 50; call++) {
        function(0, bytes, words);
        int set = 0;
        for (int bit = 0; bit < 512; bit++)
            if (out[bit / 8] >> bit % 8 & 1) set += fprintf(stderr, "%d ", bit);
        if (set) return fprintf(stderr, "in call %d\n", call), 3;
    }
    puts("all zero");
}
