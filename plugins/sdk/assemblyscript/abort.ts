// This file's top level, and that of all it imports, runs before the collector is ready. None of it may allocate.
import * as abi from "./abi";

const REASON_UNITS = 170;
const reason = memory.data(3 * REASON_UNITS);

/** asconfig.json sends throws and failed assertions here. Memory may have run out, so it allocates nothing. */
export function aborted(text: string | null, _file: string | null, _line: u32, _column: u32): void {
  if (text !== null) {
    const size = String.UTF8.encodeUnsafe(changetype<usize>(text), min(text.length, REASON_UNITS), reason);
    abi.fail(reason, i32(size));
  }
  unreachable();
}
