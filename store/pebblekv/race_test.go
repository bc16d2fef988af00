//go:build race

package pebblekv

// stride is how far the tests that try every place for a fault step. Each place needs a start, which the race detector makes slow.
const stride = 7
