// What the host calls. asconfig.json lists this file as an entry, beside the plugin's own.
import "./abort";

export { sluice_abi_v1, sluice_handle, sluice_init, sluice_tick } from "./handlers";
