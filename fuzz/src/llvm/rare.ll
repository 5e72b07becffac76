; What compilers seldom write, and the other examples lack.
target datalayout = "e-m:e-p:64:64-i8:8:32-i16:16:32-i64:64-i128:128-n32:64-S128"
target triple = "aarch64-unknown-linux-gnu"
module asm ".globl base"

%Opaque = type opaque
%Pair = type { i64, double }

@base = global [4 x i64] [i64 add (i64 ptrtoint (ptr @base to i64), i64 8), i64 mul (i64 3, i64 5), i64 xor (i64 1, i64 3), i64 shl (i64 1, i64 4)], !dbg !0
@cast = constant { ptr, i32 } { ptr inttoptr (i64 16 to ptr), i32 trunc (i64 sub (i64 ptrtoint (ptr @base to i64), i64 ptrtoint (ptr @cast to i64)) to i32) }
@quad = global fp128 0xL00000000000000003FFF000000000000
@tiny = global half 0xH0001
@early = internal global ptr @leave, section ".init_array.00101"
@late = internal global ptr @leave, section ".fini_array"
@first = alias i64, getelementptr (i8, ptr @base, i64 8)
@second = alias i64, ptr @first
@llvm.global_dtors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 1, ptr @leave, ptr null }]

define void @leave() "frame-pointer"="all" section ".text.cold" !dbg !0 {
  %mark = call ptr @llvm.stacksave.p0()
  %buffer = alloca [25 x i64], align 16
  %again = call i32 @setjmp(ptr %buffer) returns_twice
  call void @llvm.stackrestore.p0(ptr %mark)
  unreachable
}

define void @pair(ptr sret(%Pair) %out, ptr addrspace(0) %p, i64 %n, ...) {
  %list = alloca [32 x i8], align 8
  call void @llvm.va_start.p0(ptr %list)
  call void @llvm.dbg.value(metadata i64 %n, metadata !0, metadata !DIExpression())
  %size = call i64 @llvm.objectsize.i64.p0(ptr %p, i1 false, i1 true, i1 false)
  %scaled = shl i64 %n, 3
  %at = getelementptr i8, ptr %p, i64 %scaled
  %word = load i64, ptr %at, !tbaa !1
  store i64 %word, ptr %out, !tbaa !1
  %old = cmpxchg ptr %p, i64 %size, i64 0 syncscope("singlethread") monotonic seq_cst
  call void asm sideeffect "", "=*m,0"(ptr elementtype(i64) %p, i64 %n)
  %bits = call double asm "", "=r,0"(i64 %n)
  call void @llvm.assume(i1 true) [ "align"(ptr %p, i64 8) ]
  ret void
}

define i32 @control(i128 %wide, i64 %n, ptr %p) personality ptr @__gxx_personality_v0 {
start:
  store ptr blockaddress(@control, %last), ptr %p
  %expected = call i64 @llvm.expect.i64(i64 %n, i64 0)
  %is_zero = icmp eq i64 %expected, 0
  br i1 %is_zero, label %choose, label %assembly
choose:
  switch i128 %wide, label %last [
    i128 1, label %assembly
    i128 18446744073709551616, label %risky
  ]
assembly:
  callbr void asm sideeffect "", "!i"() to label %risky [label %last]
risky:
  %from = phi <2 x i32> [ splat (i32 1), %choose ], [ <i32 2, i32 undef>, %assembly ]
  invoke void @leave() to label %last unwind label %pad
pad:
  %caught = landingpad { ptr, i32 } catch ptr null
  br label %last
last:
  %result = phi i32 [ 0, %choose ], [ 1, %assembly ], [ 2, %risky ], [ 3, %pad ]
  ret i32 %result
}

declare i32 @setjmp(ptr) returns_twice
declare i32 @__gxx_personality_v0(...)
declare ptr @llvm.stacksave.p0()
declare void @llvm.stackrestore.p0(ptr)
declare void @llvm.va_start.p0(ptr)
declare void @llvm.dbg.value(metadata, metadata, metadata)
declare i64 @llvm.objectsize.i64.p0(ptr, i1, i1, i1)
declare i64 @llvm.expect.i64(i64, i64)
declare void @llvm.assume(i1)

!0 = distinct !DISubprogram(name: "leave")
!1 = !{!2, !2, i64 0}
!2 = !{!"long", !3, i64 0}
!3 = !{!"omnipotent char", !4, i64 0}
!4 = !{!"Simple C/C++ TBAA"}
