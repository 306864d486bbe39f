; What a failed check calls. Each module gets its own copy, so no library is needed.
; It makes its own system calls, because a program may define `write` or `_exit` for other purposes.
; The target appends the definitions of `failamp.write` and `failamp.exit`.

@failamp.before = private constant [47 x i8] c"stencilguard: an address fault was detected in "
@failamp.after = private constant [1 x i8] c"\0A"

declare extern_weak void @failamp_handler(ptr)

define void @failamp.check(i64 %balance, ptr %function, i64 %length) alwaysinline nounwind {
  %failed = icmp ne i64 %balance, 0
  br i1 %failed, label %alarm, label %done, !prof !{!"branch_weights", i32 1, i32 1048575}

alarm:
  call void @failamp.alarm(ptr %function, i64 %length)
  br label %done

done:
  ret void
}

define internal void @failamp.alarm(ptr %function, i64 %length) cold noinline nounwind uwtable {
  %handled = icmp ne ptr @failamp_handler, null
  br i1 %handled, label %handle, label %stop

handle:
  call void @failamp_handler(ptr %function)
  ret void

; The heap may be corrupt, and buffered output wrong, so neither is touched.
stop:
  call void @failamp.write(ptr @failamp.before, i64 47)
  call void @failamp.write(ptr %function, i64 %length)
  call void @failamp.write(ptr @failamp.after, i64 1)
  call void @failamp.exit(i64 3)
  unreachable
}
