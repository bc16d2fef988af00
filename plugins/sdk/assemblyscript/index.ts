// The SDK for Sluice plugins, ABI version 1. Call onMessage at the top level of the plugin.
export { Document, Field, Kind, Settings } from "./document";
export { draft } from "./draft";
export { onInit, onMessage, onTick } from "./handlers";
export { Message } from "./message";
export { Level, Verdict, fail, log, tickEvery } from "./plugin";
export { state } from "./state";
