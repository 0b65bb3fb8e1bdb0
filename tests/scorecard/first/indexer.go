// An indexer with a large live heap, which it makes the collector scan again and again.
package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"time"
)

type term struct {
	next  *term
	count int
}

var scratch []byte

func tokenizeDocument() {
	scratch = make([]byte, 16<<10)
}

func indexBatch() {
	for i := 0; i < 100; i++ {
		tokenizeDocument()
	}
}

func main() {
	runtime.GOMAXPROCS(1)
	terms := make([]*term, 1000000)
	for i := range terms {
		terms[i] = &term{next: terms[i/2], count: i}
	}
	debug.SetGCPercent(5)
	fmt.Println("ready")
	for start := time.Now(); time.Since(start) < time.Minute; {
		indexBatch()
	}
	runtime.KeepAlive(terms)
}
