// Package bench measures the broker at its limits, from outside. Run it with `make bench-limits`, on Linux.
package bench
