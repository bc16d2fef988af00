package config

import (
	"fmt"
	"strings"
)

// suggest returns, in parentheses, the choice that word is a slip for, or else all the choices.
func suggest(word string, choices []string) string {
	best, bestDistance := "", min(len(word)/3, 3)+1
	for _, choice := range choices {
		if strings.EqualFold(word, choice) {
			return fmt.Sprintf("(letter case matters: did you mean %q?)", choice)
		}
		if max(len(word)-len(choice), len(choice)-len(word)) >= bestDistance {
			continue
		}
		if d := distance(strings.ToLower(word), strings.ToLower(choice)); d < bestDistance {
			best, bestDistance = choice, d
		}
	}
	if best == "" {
		return "(choose from " + strings.Join(choices, ", ") + ")"
	}
	return fmt.Sprintf("(did you mean %q?)", best)
}

// distance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			change := old[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, row[j]+1, old[j+1]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
