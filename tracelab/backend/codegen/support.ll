; What all kernels share. `support.py` fills in the names that start with a dollar sign.

; A call's state: the thread state while the GIL is released, and how many ticks there have been.
; Last comes the work that has been done since it looked for signals.
%Frame = type { ptr, i64, i64 }
; Scratch memory: its aligned start, the allocation, and the bytes that it has room for.
%Slot = type { ptr, ptr, i64 }
; The start of a nest's context: its first trip, the end, and the trips in a chunk.
; Then the call's frame, the thread that made the call, and whether a signal has stopped the nest.
%Range = type { i64, i64, i64, ptr, i64, i64 }

@report.format = internal constant [5 x i8] c"LLLO\00"
@ask.format = internal constant [2 x i8] c"L\00"
@object.None = external global i8
@pool.size = external global i64
declare void @pool.parallel_for(ptr, ptr, i64, ptr)
declare $THREAD_ID @PyThread_get_thread_ident()
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()
declare ptr @PyErr_Occurred()
declare i32 @timespec_get(ptr, i32)
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare void @PyErr_NormalizeException(ptr, ptr, ptr)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare void @Py_DecRef(ptr)
declare ptr @PyMem_RawMalloc(i64)
declare ptr @PyMem_RawCalloc(i64, i64)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare void @PyMem_RawFree(ptr)
declare i64 @llvm.smin.i64(i64, i64)
declare i64 @llvm.smax.i64(i64, i64)
$DECLARE_ADVICE

define void @hold(ptr %frame) noinline {
  %state = load ptr, ptr %frame
  %held = icmp eq ptr %state, null
  br i1 %held, label %done, label %take
take:
  call void @PyEval_RestoreThread(ptr %state)
  store ptr null, ptr %frame
  br label %done
done:
  ret void
}

; Releases the GIL if it is held, which earns the budget that is returned.
define i64 @unlock(ptr %frame, i64 %budget) noinline {
  %state = load ptr, ptr %frame
  %held = icmp eq ptr %state, null
  br i1 %held, label %release, label %done
release:
  %saved = call ptr @PyEval_SaveThread()
  store ptr %saved, ptr %frame
  %more = add i64 %budget, $BETWEEN_SIGNALS
  ret i64 %more
done:
  ret i64 %budget
}

; The time of day, from the one clock that standard C has on every system.
define i64 @nanoseconds() {
  %time = alloca { i64, i64 }
  store { i64, i64 } zeroinitializer, ptr %time
  call i32 @timespec_get(ptr %time, i32 1)
  %time.seconds = load i64, ptr %time
  %field = getelementptr { i64, i64 }, ptr %time, i32 0, i32 1
  %fraction = load i64, ptr %field
  %whole = mul i64 %time.seconds, 1000000000
  %now = add i64 %whole, %fraction
  ret i64 %now
}

; Takes the time since `began` out of a budget of work. The clock may have been set back.
define void @charge(ptr %budget, i64 %began) {
  %now = call i64 @nanoseconds()
  %passed = sub i64 %now, %began
  %work = call i64 @llvm.smax.i64(i64 %passed, i64 0)
  %before = load i64, ptr %budget
  %left = sub i64 %before, %work
  store i64 %left, ptr %budget
  ret void
}

; Runs signal handlers. True if one raised, and then the GIL stays held.
define i1 @tick(ptr %frame) noinline {
  %field = getelementptr %Frame, ptr %frame, i32 0, i32 1
  store i64 2, ptr %field
  %raised = call i1 @safepoint(ptr %frame, ptr null, i64 0)
  ret i1 %raised
}

; As `tick`, and then calls `handler(exit)`, which raises if the loop must be left. The first
; safepoint comes within microseconds, when that call would cost more than it could find.
define i1 @safepoint(ptr %frame, ptr %handler, i64 %exit) noinline {
entry:
  %field = getelementptr %Frame, ptr %frame, i32 0, i32 1
  %before = load i64, ptr %field
  %now = add i64 %before, 1
  store i64 %now, ptr %field
  %unheard = getelementptr %Frame, ptr %frame, i32 0, i32 2
  store i64 0, ptr %unheard
  call void @hold(ptr %frame)
  %status = call i32 @PyErr_CheckSignals()
  %raised = icmp ne i32 %status, 0
  br i1 %raised, label %leave, label %quiet
quiet:
  %is.first = icmp eq i64 %before, 0
  %nobody = icmp eq ptr %handler, null
  %skip = or i1 %is.first, %nobody
  br i1 %skip, label %release, label %ask
ask:
  %answer = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %handler, ptr @ask.format, i64 %exit)
  call void @Py_DecRef(ptr %answer)
  %failed = icmp eq ptr %answer, null
  br i1 %failed, label %leave, label %release
release:
  call i64 @unlock(ptr %frame, i64 0)
  ret i1 false
leave:
  ret i1 true
}

define internal i64 @thread() {
  %id = call $THREAD_ID @PyThread_get_thread_ident()
  %address = inttoptr $THREAD_ID %id to ptr
  %wide = ptrtoint ptr %address to i64
  ret i64 %wide
}

; Whether a nest must stop. Only the thread that made the call can run signal handlers.
define i1 @is_stopped(ptr %range) noinline {
entry:
  %stopped.field = getelementptr %Range, ptr %range, i32 0, i32 5
  %before = load atomic i64, ptr %stopped.field monotonic, align 8
  %stopped = icmp ne i64 %before, 0
  %caller.field = getelementptr %Range, ptr %range, i32 0, i32 4
  %caller = load i64, ptr %caller.field
  %thread = call i64 @thread()
  %is.worker = icmp ne i64 %thread, %caller
  %settled = or i1 %stopped, %is.worker
  br i1 %settled, label %known, label %look
known:
  ret i1 %stopped
look:
  %frame.field = getelementptr %Range, ptr %range, i32 0, i32 3
  %frame = load ptr, ptr %frame.field
  %raised = call i1 @tick(ptr %frame)
  %after = zext i1 %raised to i64
  store atomic i64 %after, ptr %stopped.field monotonic, align 8
  ret i1 %raised
}

define internal void @waiting(ptr %range) {
  call i1 @is_stopped(ptr %range)
  ret void
}

; Runs a nest's trips. If it may stop, that is in slices, between which it looks for signals.
; True if one raised.
define i1 @parallel_for(
    ptr %frame, ptr %nest, ptr %range, i64 %stop, i64 %work, i64 %share, i1 %may.stop) {
entry:
  %end.field = getelementptr %Range, ptr %range, i32 0, i32 1
  %chunk.field = getelementptr %Range, ptr %range, i32 0, i32 2
  %frame.field = getelementptr %Range, ptr %range, i32 0, i32 3
  %caller.field = getelementptr %Range, ptr %range, i32 0, i32 4
  %stopped.field = getelementptr %Range, ptr %range, i32 0, i32 5
  %unheard.field = getelementptr %Frame, ptr %frame, i32 0, i32 2
  %caller = call i64 @thread()
  store ptr %frame, ptr %frame.field
  store i64 %caller, ptr %caller.field
  store i64 0, ptr %stopped.field
  %size = load i64, ptr @pool.size
  ; Each thread needs a share of work, to pay for waking it. Much more is cut finer, for balance.
  %shares = sdiv i64 %work, %share
  %useful = call i64 @llvm.smin.i64(i64 %size, i64 %shares)
  %huge = icmp sgt i64 %shares, 256
  %finer = shl i64 %useful, 2
  %wanted = select i1 %huge, i64 %finer, i64 %useful
  %threaded = icmp sgt i64 %useful, 1
  %chunks = select i1 %threaded, i64 %wanted, i64 1
  %patiences = udiv i64 %work, $PATIENCE
  %extra = select i1 %may.stop, i64 %patiences, i64 0
  %slices = add i64 %extra, 1
  %even = sdiv i64 %stop, %slices
  %length = call i64 @llvm.smax.i64(i64 %even, i64 %chunks)
  ; A short nest never waits for long, unless a worker has lost its core.
  %long = icmp ugt i64 %extra, 0
  %hook = select i1 %long, ptr @waiting, ptr null
  %each = select i1 %long, i64 $PATIENCE, i64 %work
  br label %slice
slice:
  %start = phi i64 [ 0, %entry ], [ %end, %after ]
  %unheard = load i64, ptr %unheard.field
  %overdue = icmp sge i64 %unheard, $PATIENCE
  %looks = and i1 %overdue, %may.stop
  br i1 %looks, label %look, label %run
look:
  %raised = call i1 @tick(ptr %frame)
  br i1 %raised, label %interrupted, label %run
interrupted:
  ret i1 true
run:
  %so.far = load i64, ptr %unheard.field
  %counted = add i64 %so.far, %each
  store i64 %counted, ptr %unheard.field
  %next = add i64 %start, %length
  %end = call i64 @llvm.smin.i64(i64 %next, i64 %stop)
  %count = sub i64 %end, %start
  %padded = add i64 %count, %chunks
  %rounded = sub i64 %padded, 1
  %trips = sdiv i64 %rounded, %chunks
  store i64 %start, ptr %range
  store i64 %end, ptr %end.field
  store i64 %trips, ptr %chunk.field
  br i1 %threaded, label %together, label %alone
together:
  call void @pool.parallel_for(ptr %nest, ptr %range, i64 %chunks, ptr %hook)
  br label %after
alone:
  call void %nest(ptr %range, i64 0)
  br label %after
after:
  %mark = load i64, ptr %stopped.field
  %stopped = icmp ne i64 %mark, 0
  %finished = icmp sge i64 %end, %stop
  %over = or i1 %stopped, %finished
  br i1 %over, label %done, label %slice
done:
  ret i1 %stopped
}

; The first of the slots that holds none of the pointers to avoid. There is one slot to spare.
define ptr @spare(ptr %slots, ptr %avoid, i64 %count) {
entry:
  br label %candidate
candidate:
  %slot = phi ptr [ %slots, %entry ], [ %following, %taken ]
  %start = load ptr, ptr %slot
  %empty = icmp eq ptr %start, null
  br i1 %empty, label %found, label %compare
compare:
  %index = phi i64 [ 0, %candidate ], [ %next, %different ]
  %at = getelementptr ptr, ptr %avoid, i64 %index
  %other = load ptr, ptr %at
  %same = icmp eq ptr %other, %start
  br i1 %same, label %taken, label %different
different:
  %next = add i64 %index, 1
  %last = icmp eq i64 %next, %count
  br i1 %last, label %found, label %compare
taken:
  %following = getelementptr %Slot, ptr %slot, i64 1
  br label %candidate
found:
  ret ptr %slot
}

; Blocks of a middling size are kept for the next request. The C library would give them back to
; the system, and faulting them in again can cost several times a kernel's work. Each begins with
; its room.
@kept = internal global [$KEPT_BLOCKS x ptr] zeroinitializer

; Puts a block, or null, in one of the places of `@kept`, and gives what was there.
define internal ptr @exchange(i64 %index, ptr %block) {
  %place = getelementptr ptr, ptr @kept, i64 %index
  %before = atomicrmw xchg ptr %place, ptr %block acq_rel
  ret ptr %before
}

define internal i1 @is_middling(i64 %room) {
  %large = icmp uge i64 %room, $LEAST_KEPT
  %small = icmp ule i64 %room, $MOST_KEPT
  %both = and i1 %large, %small
  ret i1 %both
}

; The newest block goes first, and the oldest drops out.
define internal void @keep(ptr %block) {
entry:
  br label %shift
shift:
  %index = phi i64 [ 0, %entry ], [ %next, %shift ]
  %held = phi ptr [ %block, %entry ], [ %displaced, %shift ]
  %displaced = call ptr @exchange(i64 %index, ptr %held)
  %next = add i64 %index, 1
  %last = icmp eq i64 %next, $KEPT_BLOCKS
  %vacant = icmp eq ptr %displaced, null
  %over = or i1 %last, %vacant
  br i1 %over, label %done, label %shift
done:
  call void @PyMem_RawFree(ptr %displaced)
  ret void
}

; A kept block with room for this, and at most half as much again, or else null. Those that do not
; fit are freed if none does, so that keeping them does not add to a kernel's own peak.
define internal ptr @take(i64 %wanted) {
entry:
  %half = lshr i64 %wanted, 1
  br label %each
each:
  %index = phi i64 [ 0, %entry ], [ %next, %after ]
  %block = call ptr @exchange(i64 %index, ptr null)
  %vacant = icmp eq ptr %block, null
  br i1 %vacant, label %after, label %measure
measure:
  %room = load i64, ptr %block
  %excess = sub i64 %room, %wanted
  %fits = icmp ule i64 %excess, %half
  br i1 %fits, label %found, label %restore
found:
  ret ptr %block
restore:
  %meanwhile = call ptr @exchange(i64 %index, ptr %block)
  call void @PyMem_RawFree(ptr %meanwhile)
  br label %after
after:
  %next = add i64 %index, 1
  %last = icmp eq i64 %next, $KEPT_BLOCKS
  br i1 %last, label %drop, label %each
drop:
  %place = phi i64 [ 0, %after ], [ %following, %drop ]
  %unfit = call ptr @exchange(i64 %place, ptr null)
  call void @PyMem_RawFree(ptr %unfit)
  %following = add i64 %place, 1
  %end = icmp eq i64 %following, $KEPT_BLOCKS
  br i1 %end, label %none, label %drop
none:
  ret ptr null
}

define void @release(ptr %slot) noinline {
entry:
  %memory.field = getelementptr %Slot, ptr %slot, i32 0, i32 1
  %room.field = getelementptr %Slot, ptr %slot, i32 0, i32 2
  %memory = load ptr, ptr %memory.field
  %room = load i64, ptr %room.field
  store %Slot zeroinitializer, ptr %slot
  %middling = call i1 @is_middling(i64 %room)
  br i1 %middling, label %keep, label %free
keep:
  store i64 %room, ptr %memory
  call void @keep(ptr %memory)
  ret void
free:
  call void @PyMem_RawFree(ptr %memory)
  ret void
}

; Memory for this many bytes, starting on a cache line, or null. Its contents are not kept.
; Many zeros are always new memory, whose pages stay unmapped until they are touched.
define ptr @reserve(ptr %slot, i64 %bytes, i1 %zeroed) {
entry:
  %memory.field = getelementptr %Slot, ptr %slot, i32 0, i32 1
  %room.field = getelementptr %Slot, ptr %slot, i32 0, i32 2
  %room = load i64, ptr %room.field
  %enough = icmp ult i64 %bytes, %room
  %big = icmp ugt i64 %bytes, 4194304
  br i1 %enough, label %reuse, label %grow
reuse:
  br i1 %zeroed, label %zeros, label %done
zeros:
  br i1 %big, label %grow, label %clear
clear:
  %old = load ptr, ptr %slot
  call void @llvm.memset.p0.i64(ptr %old, i8 0, i64 %bytes, i1 false)
  br label %done
grow:
  call void @release(ptr %slot)
  ; A temporary that grows from trip to trip is likely to go on growing.
  %half = lshr i64 %room, 1
  %ahead = select i1 %enough, i64 0, i64 %half
  %least = add i64 %bytes, 1
  %wanted = add i64 %least, %ahead
  %padded = add i64 %wanted, 64
  br i1 %zeroed, label %calloc, label %dirty
dirty:
  %sizeable = icmp uge i64 %wanted, $LEAST_KEPT
  br i1 %sizeable, label %look, label %malloc
look:
  %kept = call ptr @take(i64 %wanted)
  %missed = icmp eq ptr %kept, null
  br i1 %missed, label %malloc, label %hit
hit:
  %kept.room = load i64, ptr %kept
  br label %allocated
calloc:
  %cleared = call ptr @PyMem_RawCalloc(i64 %padded, i64 1)
  br label %allocated
malloc:
  %raw = call ptr @PyMem_RawMalloc(i64 %padded)
  br label %allocated
allocated:
  %memory = phi ptr [ %cleared, %calloc ], [ %raw, %malloc ], [ %kept, %hit ]
  %held = phi i64 [ %wanted, %calloc ], [ %wanted, %malloc ], [ %kept.room, %hit ]
  %failed = icmp eq ptr %memory, null
  br i1 %failed, label %done, label %align
align:
  %address = ptrtoint ptr %memory to i64
  %negated = sub i64 0, %address
  %gap = and i64 %negated, 63
  %aligned = getelementptr i8, ptr %memory, i64 %gap
  store ptr %aligned, ptr %slot
  store ptr %memory, ptr %memory.field
  store i64 %held, ptr %room.field
  ; As NumPy does for its own large arrays: huge pages cost far fewer faults.
  br i1 %big, label %advise, label %done
advise:
  %page.gap = and i64 %negated, 4095
  %page = getelementptr i8, ptr %memory, i64 %page.gap
  %span = sub i64 %bytes, 4096
  $ADVISE
  br label %done
done:
  %start = load ptr, ptr %slot
  ret ptr %start
}

; Frees a kernel's scratch memory.
define void @release_all(ptr %slots, i64 %count) {
entry:
  br label %each
each:
  %index = phi i64 [ 0, %entry ], [ %next, %each ]
  %slot = getelementptr %Slot, ptr %slots, i64 %index
  call void @release(ptr %slot)
  %next = add i64 %index, 1
  %last = icmp eq i64 %next, %count
  br i1 %last, label %done, label %each
done:
  ret void
}

; Calls `handler(exit, flags, record, error)`, where `error` is what a signal handler raised.
define ptr @report(ptr %frame, ptr %handler, i64 %exit, i64 %flags, ptr %record) {
entry:
  %type = alloca ptr
  %value = alloca ptr
  %traceback = alloca ptr
  call void @hold(ptr %frame)
  %pending = call ptr @PyErr_Occurred()
  %none = icmp eq ptr %pending, null
  br i1 %none, label %signals, label %fetch
signals:
  ; Left to the interpreter, a signal would interrupt the handler, and what was saved would be lost.
  call i32 @PyErr_CheckSignals()
  br label %fetch
fetch:
  call void @PyErr_Fetch(ptr %type, ptr %value, ptr %traceback)
  call void @PyErr_NormalizeException(ptr %type, ptr %value, ptr %traceback)
  %class = load ptr, ptr %type
  %error = load ptr, ptr %value
  %frames = load ptr, ptr %traceback
  %clean = icmp eq ptr %error, null
  %given = select i1 %clean, ptr @object.None, ptr %error
  %address = ptrtoint ptr %record to i64
  %result = call ptr (ptr, ptr, ...) @PyObject_CallFunction(
      ptr %handler, ptr @report.format, i64 %exit, i64 %flags, i64 %address, ptr %given)
  call void @Py_DecRef(ptr %class)
  call void @Py_DecRef(ptr %error)
  call void @Py_DecRef(ptr %frames)
  ret ptr %result
}
