; The system calls of alarm.ll on Linux for x86-64: `write` to standard error, and `exit_group`.

define internal void @failamp.write(ptr %text, i64 %length) alwaysinline nounwind {
  call i64 asm sideeffect "syscall", "={rax},{rax},{rdi},{rsi},{rdx},~{rcx},~{r11},~{memory}"(i64 1, i64 2, ptr %text, i64 %length)
  ret void
}

define internal void @failamp.exit(i64 %code) alwaysinline nounwind {
  call i64 asm sideeffect "syscall", "={rax},{rax},{rdi},{rsi},{rdx},~{rcx},~{r11},~{memory}"(i64 231, i64 %code, i64 0, i64 0)
  ret void
}
