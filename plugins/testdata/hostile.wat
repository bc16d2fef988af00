;; A guest that misbehaves as the first letter of the topic tells it to.
(module
  (import "sluice" "topic" (func $topic (param i32 i32) (result i32)))
  (import "sluice" "json_number" (func $json_number (param i32 i32 i32) (result i32)))
  (import "sluice" "log" (func $log (param i32 i32 i32)))
  (import "sluice" "fail" (func $fail (param i32 i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "random_get" (func $random_get (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $proc_exit (param i32)))
  (memory 2)
  (table 1 funcref)
  (global $handled (mut i32) (i32.const 0))
  (data (i32.const 16) "flood\n")
  (data (i32.const 32) "\10\00\00\00\06\00\00\00")
  (type $action (func))
  (table $actions funcref (elem
    $spin $fibonacci $recurse $recurse_wide $fill $fill_table $take_references $look_up $draw
    $flood_log $flood_stdout $hoard $hoard_table $stray $stray_pointer $long_path $exit $panic $nothing))

  (func $spin (loop (br 0)))

  (func $fibonacci (drop (call $fib (i32.const 70))))
  (func $fib (param $n i32) (result i64)
    (if (result i64) (i32.lt_u (local.get $n) (i32.const 2))
      (then (i64.const 1))
      (else (i64.add (call $fib (i32.sub (local.get $n) (i32.const 1)))
                     (call $fib (i32.sub (local.get $n) (i32.const 2)))))))

  (func $recurse (call $recurse))
  (func $recurse_wide (local v128 v128 v128 v128 v128 v128 v128 v128)
    (call_indirect $actions (type $action) (i32.const 3)))

  ;; These four would finish within the budget if they paid by the instruction alone.
  (func $fill (local $i i32)
    (loop (memory.fill (i32.const 65536) (i32.const 1) (i32.const 65536))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 10000)))))
  (func $fill_table (local $i i32)
    (drop (table.grow 0 (ref.null func) (i32.const 60000)))
    (loop (table.fill 0 (i32.const 0) (ref.null func) (i32.const 60000))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 1000)))))
  (func $look_up (local $i i32)
    (loop (drop (call $json_number (i32.const 16) (i32.const 5) (i32.const 64)))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 10000)))))
  (func $draw (local $i i32)
    (loop (drop (call $random_get (i32.const 65536) (i32.const 65536)))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 1000)))))

  (func $take_references (loop (table.set 0 (i32.const 0) (ref.func $spin)) (br 0)))

  (func $flood_log (loop (call $log (i32.const 1) (i32.const 0) (i32.const 131072)) (br 0)))
  (func $flood_stdout
    (loop (drop (call $fd_write (i32.const 1) (i32.const 32) (i32.const 1) (i32.const 64))) (br 0)))

  (func $hoard (local $page i32)
    (loop
      (if (i32.lt_s (local.tee $page (memory.grow (i32.const 1))) (i32.const 0)) (then (unreachable)))
      (memory.fill (i32.shl (local.get $page) (i32.const 16)) (i32.const 1) (i32.const 65536))
      (br 0)))
  (func $hoard_table
    (if (i32.lt_s (table.grow 0 (ref.null func) (i32.const 50000000)) (i32.const 0)) (then (unreachable))))

  (func $stray (i32.store (i32.const 131072) (i32.const 1)))
  (func $stray_pointer (call $fail (i32.const -1) (i32.const 2)))
  (func $long_path (drop (call $json_number (i32.const 0) (i32.const 257) (i32.const 64))))
  (func $exit (call $proc_exit (i32.const 0)))
  (func $panic (call $fail (i32.const 16) (i32.const 6)) (unreachable))
  (func $nothing)

  (func (export "sluice_abi_v1"))

  ;; Passes an instance's first message and drops the rest, which shows whether it is a new one.
  (func $handle (export "sluice_handle") (param i32) (result i32)
    (global.set $handled (i32.add (global.get $handled) (i32.const 1)))
    (drop (call $topic (i32.const 0) (i32.const 1)))
    (call_indirect $actions (type $action) (i32.sub (i32.load8_u (i32.const 0)) (i32.const 97)))
    (i32.eq (global.get $handled) (i32.const 1)))
)
