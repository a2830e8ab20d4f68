; The thread pool. Thread 0 is whoever calls parallel_for.
;
; Each thread has a seat with a contiguous share of the chunks, so that it meets the same data in
; one loop after another. It takes its own from the front, then steals others' from the back. The
; caller waits for chunks, never for threads: one that sleeps or has lost its core delays nothing.
; A job's function and context are read only after claiming a chunk, when the job cannot yet be
; over, so a late worker needs no other protection against mistaking one job for the next.

; The share (first chunk in the low half, end in the high half), whether the thread sleeps, the
; lock that it sleeps on, its handle, and padding to keep seats on separate cache lines.
%Seat = type {i64, i64, ptr, ptr, [12 x i64]}

@size = global i64 1
@seats = internal global [$MOST x %Seat] zeroinitializer, align 128
@running = internal global i64 1, align 128
@stopping = internal global i64 0
@busy = internal global i64 0, align 128
@function = internal global ptr null
@context = internal global ptr null
@status = internal global i32 0
@raised = internal global i32 0
@unfinished = internal global i64 0, align 128

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(ptr, ptr)
declare i32 @sched_yield()
declare ptr @PyThread_allocate_lock()
declare void @PyThread_free_lock(ptr)
declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)

define internal i1 @has_chunks(i64 %share) alwaysinline nounwind {
  %first = and i64 %share, 4294967295
  %end = lshr i64 %share, 32
  %some = icmp ult i64 %first, %end
  ret i1 %some
}

; One turn of a busy wait. Now and then it offers the core to a thread that has real work.
define internal void @relax(i64 %turn) alwaysinline nounwind {
  call void asm sideeffect "$PAUSE", ""()
  %phase = and i64 %turn, 127
  %due = icmp eq i64 %phase, 127
  br i1 %due, label %offer, label %done
offer:
  call i32 @sched_yield()
  br label %done
done:
  ret void
}

; Runs the chunks of one seat until none is left.
define internal void @drain(i64 %index, i1 %own, i1 %worker) noinline nounwind {
entry:
  %seat = getelementptr %Seat, ptr @seats, i64 %index
  br label %look
look:
  %share = load atomic i64, ptr %seat acquire, align 8
  %some = call i1 @has_chunks(i64 %share)
  br i1 %some, label %claim, label %done
claim:
  %change = select i1 %own, i64 1, i64 -4294967296
  %rest = add i64 %share, %change
  %attempt = cmpxchg ptr %seat, i64 %share, i64 %rest acq_rel acquire
  %won = extractvalue {i64, i1} %attempt, 1
  br i1 %won, label %claimed, label %look
claimed:
  %front = and i64 %share, 4294967295
  %back = lshr i64 %rest, 32
  %chunk = select i1 %own, i64 %front, i64 %back
  %function = load ptr, ptr @function
  %context = load ptr, ptr @context
  br i1 %worker, label %for_caller, label %as_caller
as_caller:
  call void %function(ptr %context, i64 %chunk)
  br label %finished
for_caller:
  ; The caller's status brings its rounding mode along, and replaces the last job's flags.
  %status = load i32, ptr @status
  call void @write_status(i32 %status)
  call void %function(ptr %context, i64 %chunk)
  %after = call i32 @read_status()
  %changed = icmp ne i32 %after, %status
  br i1 %changed, label %report, label %finished
report:
  atomicrmw or ptr @raised, i32 %after monotonic
  br label %finished
finished:
  atomicrmw sub ptr @unfinished, i64 1 release
  br label %look
done:
  ret void
}

define internal void @take_part(i64 %me) noinline nounwind {
entry:
  %worker = icmp ne i64 %me, 0
  %threads = load atomic i64, ptr @running acquire, align 8
  br label %visit
visit:
  %step = phi i64 [0, %entry], [%next, %visit]
  %sum = add i64 %me, %step
  %index = urem i64 %sum, %threads
  %own = icmp eq i64 %index, %me
  call void @drain(i64 %index, i1 %own, i1 %worker)
  %next = add i64 %step, 1
  %more = icmp ult i64 %next, %threads
  br i1 %more, label %visit, label %done
done:
  ret void
}

define internal i1 @is_wanted(ptr %seat) alwaysinline nounwind {
  %share = load atomic i64, ptr %seat seq_cst, align 8
  %some = call i1 @has_chunks(i64 %share)
  %stopping = load atomic i64, ptr @stopping seq_cst, align 8
  %stop = icmp ne i64 %stopping, 0
  %wanted = or i1 %some, %stop
  ret i1 %wanted
}

define internal ptr @work(ptr %argument) nounwind {
entry:
  %me = ptrtoint ptr %argument to i64
  %seat = getelementptr %Seat, ptr @seats, i64 %me
  %asleep = getelementptr %Seat, ptr %seat, i64 0, i32 1
  %lock_field = getelementptr %Seat, ptr %seat, i64 0, i32 2
  %lock = load ptr, ptr %lock_field
  br label %spin
spin:
  %turn = phi i64 [0, %entry], [%next, %idle], [0, %help], [0, %withdraw], [0, %sleep]
  %wanted = call i1 @is_wanted(ptr %seat)
  br i1 %wanted, label %called, label %idle
idle:
  call void @relax(i64 %turn)
  %next = add i64 %turn, 1
  ; About 200 microseconds: long enough to bridge the gap between two loops.
  %patient = icmp ult i64 %next, 8192
  br i1 %patient, label %spin, label %announce
announce:
  store atomic i64 1, ptr %asleep seq_cst, align 8
  %just_missed = call i1 @is_wanted(ptr %seat)
  br i1 %just_missed, label %withdraw, label %sleep
withdraw:
  ; Whoever resets the mark first decides: if it was the waker, its release must be consumed.
  %mark = atomicrmw xchg ptr %asleep, i64 0 seq_cst
  %unseen = icmp ne i64 %mark, 0
  br i1 %unseen, label %spin, label %sleep
sleep:
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  br label %spin
called:
  %stopping = load atomic i64, ptr @stopping seq_cst, align 8
  %stop = icmp ne i64 %stopping, 0
  br i1 %stop, label %done, label %help
help:
  call void @take_part(i64 %me)
  br label %spin
done:
  ret ptr null
}

define internal void @wake(ptr %seat) noinline nounwind {
  %asleep = getelementptr %Seat, ptr %seat, i64 0, i32 1
  %mark = atomicrmw xchg ptr %asleep, i64 0 seq_cst
  %sleeps = icmp ne i64 %mark, 0
  br i1 %sleeps, label %release, label %done
release:
  %lock_field = getelementptr %Seat, ptr %seat, i64 0, i32 2
  %lock = load ptr, ptr %lock_field
  call void @PyThread_release_lock(ptr %lock)
  br label %done
done:
  ret void
}

; Starts the missing workers, and gives the number of threads. If the system refuses one, the
; pool stays at the size that it has reached.
define internal i64 @start() noinline nounwind {
entry:
  br label %test
test:
  %index = load atomic i64, ptr @running monotonic, align 8
  %size = load i64, ptr @size
  %missing = icmp slt i64 %index, %size
  br i1 %missing, label %prepare, label %done
prepare:
  %lock = call ptr @PyThread_allocate_lock()
  %no_lock = icmp eq ptr %lock, null
  br i1 %no_lock, label %give_up, label %create
create:
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  %lock_field = getelementptr %Seat, ptr @seats, i64 %index, i32 2
  store ptr %lock, ptr %lock_field
  %handle = getelementptr %Seat, ptr @seats, i64 %index, i32 3
  %argument = inttoptr i64 %index to ptr
  %error = call i32 @pthread_create(ptr %handle, ptr null, ptr @work, ptr %argument)
  %created = icmp eq i32 %error, 0
  br i1 %created, label %count, label %refused
count:
  atomicrmw add ptr @running, i64 1 release
  br label %test
refused:
  call void @PyThread_free_lock(ptr %lock)
  br label %give_up
give_up:
  store i64 %index, ptr @size
  br label %done
done:
  ret i64 %index
}

define internal i1 @reserve() alwaysinline nounwind {
  %attempt = cmpxchg ptr @busy, i64 0, i64 1 acquire monotonic
  %won = extractvalue {i64, i1} %attempt, 1
  ret i1 %won
}

; While the caller waits for a long chunk, it calls `waiting(context)` now and then, if given.
define void @parallel_for(ptr %function, ptr %context, i64 %chunks, ptr %waiting) nounwind {
entry:
  %size = load i64, ptr @size
  %team = icmp sgt i64 %size, 1
  %several = icmp sgt i64 %chunks, 1
  %worthwhile = and i1 %team, %several
  br i1 %worthwhile, label %ask, label %alone
ask:
  %reserved = call i1 @reserve()
  br i1 %reserved, label %publish, label %alone
publish:
  %threads = call i64 @start()
  store ptr %function, ptr @function
  store ptr %context, ptr @context
  %status = call i32 @read_status()
  store i32 %status, ptr @status
  store atomic i32 0, ptr @raised monotonic, align 4
  store atomic i64 %chunks, ptr @unfinished monotonic, align 8
  br label %deal
deal:
  %index = phi i64 [0, %publish], [%following, %dealt]
  %first = phi i64 [0, %publish], [%end, %dealt]
  %following = add i64 %index, 1
  %scaled = mul i64 %following, %chunks
  %padded = add i64 %scaled, %threads
  %rounded_up = sub i64 %padded, 1
  %end = udiv i64 %rounded_up, %threads
  %high = shl i64 %end, 32
  %share = or i64 %high, %first
  %seat = getelementptr %Seat, ptr @seats, i64 %index
  %some = icmp ult i64 %first, %end
  br i1 %some, label %hand_over, label %dealt
hand_over:
  store atomic i64 %share, ptr %seat seq_cst, align 8
  call void @wake(ptr %seat)
  br label %dealt
dealt:
  %more_seats = icmp ult i64 %following, %threads
  br i1 %more_seats, label %deal, label %join_in
join_in:
  call void @take_part(i64 0)
  br label %wait
wait:
  %turn = phi i64 [0, %join_in], [%next_turn, %idle], [%next_turn, %attend]
  %unfinished = load atomic i64, ptr @unfinished acquire, align 8
  %over = icmp eq i64 %unfinished, 0
  br i1 %over, label %gather, label %idle
idle:
  call void @relax(i64 %turn)
  %next_turn = add i64 %turn, 1
  %phase = and i64 %next_turn, 16383
  %due = icmp eq i64 %phase, 0
  %given = icmp ne ptr %waiting, null
  %attends = and i1 %due, %given
  br i1 %attends, label %attend, label %wait
attend:
  call void %waiting(ptr %context)
  br label %wait
gather:
  %raised = load atomic i32, ptr @raised monotonic, align 4
  call void @raise_again(i32 %raised)
  store atomic i64 0, ptr @busy release, align 8
  ret void

alone:
  %chunk = phi i64 [0, %entry], [0, %ask], [%next_chunk, %run]
  %more_chunks = icmp slt i64 %chunk, %chunks
  br i1 %more_chunks, label %run, label %done
run:
  call void %function(ptr %context, i64 %chunk)
  %next_chunk = add i64 %chunk, 1
  br label %alone
done:
  ret void
}

; Ends the workers, unless they are in use.
define void @stop() nounwind {
entry:
  %reserved = call i1 @reserve()
  br i1 %reserved, label %signal, label %done
signal:
  store atomic i64 1, ptr @stopping seq_cst, align 8
  %threads = load atomic i64, ptr @running monotonic, align 8
  br label %test
test:
  %index = phi i64 [1, %signal], [%next, %end_one]
  %more = icmp ult i64 %index, %threads
  br i1 %more, label %end_one, label %ended
end_one:
  %seat = getelementptr %Seat, ptr @seats, i64 %index
  call void @wake(ptr %seat)
  %handle_field = getelementptr %Seat, ptr %seat, i64 0, i32 3
  %handle = load ptr, ptr %handle_field
  call i32 @pthread_join(ptr %handle, ptr null)
  %lock_field = getelementptr %Seat, ptr %seat, i64 0, i32 2
  %lock = load ptr, ptr %lock_field
  call void @PyThread_free_lock(ptr %lock)
  %next = add i64 %index, 1
  br label %test
ended:
  call void @abandon()
  br label %done
done:
  ret void
}

; Forgets the workers and any job: they have ended, or did not survive a fork.
define void @abandon() noinline nounwind {
  %end = getelementptr %Seat, ptr null, i64 $MOST
  %bytes = ptrtoint ptr %end to i64
  call void @llvm.memset.p0.i64(ptr @seats, i8 0, i64 %bytes, i1 false)
  store atomic i64 1, ptr @running monotonic, align 8
  store atomic i64 0, ptr @stopping monotonic, align 8
  store atomic i64 0, ptr @busy release, align 8
  ret void
}

declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
