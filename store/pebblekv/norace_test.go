//go:build !race

package pebblekv

// stride is how far the tests that try every place for a fault step.
const stride = 1
