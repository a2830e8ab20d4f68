; The interface of pool.ll, for systems without POSIX threads.

@size = global i64 1

define void @parallel_for(ptr %function, ptr %context, i64 %chunks, ptr %waiting) nounwind {
entry:
  br label %test
test:
  %chunk = phi i64 [0, %entry], [%next, %run]
  %more = icmp slt i64 %chunk, %chunks
  br i1 %more, label %run, label %done
run:
  call void %function(ptr %context, i64 %chunk)
  %next = add i64 %chunk, 1
  br label %test
done:
  ret void
}
