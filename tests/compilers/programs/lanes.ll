; Runs masked accesses with every mask of four lanes, and prints memory. Idle lanes of gathers and
; scatters hold null, and two lanes of the scatter collide.

target triple = "x86_64-pc-linux-gnu"

@format = private constant [5 x i8] c"%lx\0A\00"
declare i32 @printf(ptr, ...)
declare ptr @calloc(i64, i64)

define void @kernel(ptr %table, <4 x i32> %indices, <4 x i1> %mask) noinline {
  %all = getelementptr i64, ptr %table, <4 x i32> %indices
  %active = select <4 x i1> %mask, <4 x ptr> %all, <4 x ptr> zeroinitializer
  %gathered = call <4 x i64> @llvm.masked.gather(<4 x ptr> %active, <4 x i1> %mask, <4 x i64> <i64 3, i64 5, i64 7, i64 9>)
  %loaded = call <4 x i64> @llvm.masked.load(ptr %table, <4 x i1> %mask, <4 x i64> splat (i64 11))
  %sum = add <4 x i64> %gathered, %loaded
  %mixed = add <4 x i64> %sum, <i64 1, i64 20, i64 300, i64 4000>
  call void @llvm.masked.scatter(<4 x i64> %mixed, <4 x ptr> %all, <4 x i1> %mask)
  %further = getelementptr i64, ptr %table, i64 4
  %others = xor <4 x i1> %mask, splat (i1 true)
  call void @llvm.masked.store(<4 x i64> %sum, ptr %further, <4 x i1> %others)
  ret void
}

; The pass does not understand these, and must leave them alone.
define i64 @strange(ptr %table, i64 %length) noinline {
  %thread = load i64, ptr addrspace(257) null
  %is_set = icmp ne i64 %thread, 0
  call void asm sideeffect "incq $0", "=*m"(ptr elementtype(i64) %table)
  %next = getelementptr i64, ptr %table, i64 1
  call void @llvm.memmove(ptr %next, ptr %table, i64 %length, i1 false)
  call void @llvm.x86.sse2.clflush(ptr %table)
  %answer = zext i1 %is_set to i64
  ret i64 %answer
}

define i32 @main() {
entry:
  %table = call ptr @calloc(i64 8, i64 8)
  br label %loop

loop:
  %bits = phi i4 [ 0, %entry ], [ %next, %loop ]
  %mask = bitcast i4 %bits to <4 x i1>
  call void @kernel(ptr %table, <4 x i32> <i32 6, i32 1, i32 6, i32 2>, <4 x i1> %mask)
  %one = call i64 @strange(ptr %table, i64 16)
  %all = load <8 x i64>, ptr %table, align 8
  %weighted = mul <8 x i64> %all, <i64 1, i64 3, i64 5, i64 7, i64 11, i64 13, i64 17, i64 19>
  %hash = call i64 @llvm.vector.reduce.add(<8 x i64> %weighted)
  %shown = add i64 %hash, %one
  call i32 (ptr, ...) @printf(ptr @format, i64 %shown)
  %next = add i4 %bits, 1
  %done = icmp eq i4 %next, 0
  br i1 %done, label %end, label %loop

end:
  ret i32 0
}
