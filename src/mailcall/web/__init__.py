"""The HTTP side of `mailcall serve`. It calls only `ServedProject`."""
