; The system calls of alarm.ll on Linux for AArch64: `write` to standard error, and `exit_group`.

define internal void @failamp.write(ptr %text, i64 %length) alwaysinline nounwind {
  call i64 asm sideeffect "svc #0", "={x0},{x8},{x0},{x1},{x2},~{memory}"(i64 64, i64 2, ptr %text, i64 %length)
  ret void
}

define internal void @failamp.exit(i64 %code) alwaysinline nounwind {
  call i64 asm sideeffect "svc #0", "={x0},{x8},{x0},{x1},{x2},~{memory}"(i64 94, i64 %code, i64 0, i64 0)
  ret void
}
