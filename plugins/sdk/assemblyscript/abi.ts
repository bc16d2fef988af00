// The host's functions. Each touches only the memory that its arguments name, and keeps no pointer.

@external("sluice", "topic")
export declare function topic(buffer: usize, capacity: i32): i32;

@external("sluice", "time")
export declare function time(): i64;

@external("sluice", "retained")
export declare function retained(): i32;

@external("sluice", "payload")
export declare function payload(offset: i32, buffer: usize, capacity: i32): i32;

@external("sluice", "property")
export declare function property(name: usize, nameSize: i32, buffer: usize, capacity: i32): i32;

@external("sluice", "property_name")
export declare function property_name(index: i32, buffer: usize, capacity: i32): i32;

@external("sluice", "json_number")
export declare function json_number(path: usize, pathSize: i32, valueOut: usize): i32;

@external("sluice", "json_text")
export declare function json_text(path: usize, pathSize: i32, buffer: usize, capacity: i32, sizeOut: usize): i32;

@external("sluice", "cbor_number")
export declare function cbor_number(path: usize, pathSize: i32, valueOut: usize): i32;

@external("sluice", "cbor_text")
export declare function cbor_text(path: usize, pathSize: i32, buffer: usize, capacity: i32, sizeOut: usize): i32;

@external("sluice", "setting_number")
export declare function setting_number(path: usize, pathSize: i32, valueOut: usize): i32;

@external("sluice", "setting_text")
export declare function setting_text(path: usize, pathSize: i32, buffer: usize, capacity: i32, sizeOut: usize): i32;

@external("sluice", "setting_name")
export declare function setting_name(index: i32, buffer: usize, capacity: i32): i32;

@external("sluice", "draft_topic")
export declare function draft_topic(text: usize, textSize: i32): void;

@external("sluice", "draft_property")
export declare function draft_property(name: usize, nameSize: i32, value: usize, valueSize: i32): void;

@external("sluice", "draft_content_type")
export declare function draft_content_type(text: usize, textSize: i32): void;

@external("sluice", "draft_flags")
export declare function draft_flags(qos: i32, retain: i32): void;

@external("sluice", "draft_clear")
export declare function draft_clear(): void;

@external("sluice", "emit")
export declare function emit(payload: usize, payloadSize: i32): void;

@external("sluice", "state_get")
export declare function state_get(key: usize, keySize: i32, buffer: usize, capacity: i32): i32;

@external("sluice", "state_set")
export declare function state_set(key: usize, keySize: i32, value: usize, valueSize: i32): i32;

@external("sluice", "state_delete")
export declare function state_delete(key: usize, keySize: i32): void;

@external("sluice", "state_next")
export declare function state_next(after: usize, afterSize: i32, buffer: usize, capacity: i32): i32;

@external("sluice", "tick_every")
export declare function tick_every(milliseconds: i32): void;

@external("sluice", "log")
export declare function log(level: i32, text: usize, textSize: i32): void;

@external("sluice", "fail")
export declare function fail(text: usize, textSize: i32): void;
