// For the benchmark: each line on standard input starts a round, and gets the nanoseconds that it
// took for each microsecond that it ran. What is taken from a loop shows as gaps in its clock.
package main

import (
	"bufio"
	"fmt"
	"os"
	"time"
)

//go:noinline
func interruptions(depth int) float64 {
	if depth > 0 {
		return interruptions(depth - 1)
	}
	began := time.Now()
	var ran, last time.Duration
	for ran < 200*time.Millisecond {
		now := time.Since(began)
		if now-last < 2*time.Microsecond {
			ran += now - last
		}
		last = now
	}
	return 1000 * float64(last) / float64(ran)
}

func main() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println(interruptions(20))
	}
}
