// The collector does not see addresses, so a buffer is kept in a local for as long as the host needs it.

export function address(buffer: ArrayBuffer): usize {
  return changetype<usize>(buffer);
}

export function encode(text: string): ArrayBuffer {
  return String.UTF8.encode(text);
}

export function decode(buffer: ArrayBuffer | null): string | null {
  return buffer ? String.UTF8.decode(buffer) : null;
}

const SCRATCH_SIZE = 256;
const scratch = memory.data(SCRATCH_SIZE);

/**
 * Calls a function that fills a buffer, and again if the first was too small. A negative size gives null.
 * There are no closures, so what the function needs is passed through as its argument.
 */
export function fetch<T>(argument: T, fill: (argument: T, buffer: usize, capacity: i32) => i32): ArrayBuffer | null {
  const size = fill(argument, scratch, SCRATCH_SIZE);
  if (size < 0) return null;
  const value = new ArrayBuffer(size);
  if (size <= SCRATCH_SIZE) memory.copy(address(value), scratch, size);
  else fill(argument, address(value), size);
  return value;
}

/** Lists what a function gives for each index, until it has no more. */
export function names(fill: (index: i32, buffer: usize, capacity: i32) => i32): string[] {
  const all: string[] = [];
  for (let name = decode(fetch(0, fill)); name !== null; name = decode(fetch(all.length, fill))) all.push(name);
  return all;
}
