// Command known has workloads with known answers. It builds with Go 1.8 and all later versions.
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"syscall"
	"time"
)

var sink uint64
var kept [][]byte

func mix(value uint64) uint64 {
	return (value*6364136223846793005 + 1) ^ (value >> 29) // in mix
}

//go:noinline
func burn(rounds int) {
	value := sink
	for round := 0; round < rounds; round++ {
		value = mix(value) // calls mix
	}
	sink = value
}

type worker interface{ work() }

// A call through the interface passes a wrapper, which copies the value.
type load struct{ rounds, unused int }

//go:noinline
func (l load) work() {
	burn(l.rounds) // calls burn
}

var unit worker = &load{rounds: 1000000}

func thrice() {
	unit.work()
	unit.work()
	unit.work()
}

//go:noinline
func heavy() {
	thrice()
}

//go:noinline
func light() {
	unit.work() // calls work
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// It goes on until the process has had that much CPU time, so that load takes no samples away.
func repeat(duration time.Duration, body func()) {
	goal := cpuTime() + duration
	for left := duration; left > 0; left = goal - cpuTime() {
		for start := time.Now(); time.Since(start) < left; {
			body()
		}
	}
}

//go:noinline
func split() {
	heavy()
	light()
}

//go:noinline
func clock() {
	for round := 0; round < 1000; round++ {
		sink += uint64(time.Now().UnixNano())
	}
}

//go:noinline
func allocate() {
	kept = append(kept, make([]byte, 256<<20))
}

//go:noinline
func descend(depth int) byte {
	var frame [64 << 10]byte
	frame[depth] = byte(depth)
	if depth == 0 {
		return frame[sink%2]
	}
	return descend(depth-1) + frame[sink%2]
}

//go:noinline
func load64(pointer *uint64) uint64 {
	return *pointer // faults
}

//go:noinline
func survive() {
	defer func() {
		syscall.Getppid()
		recover()
	}()
	sink = load64(nil)
}

type node struct{ next *node }

var live *node

//go:noinline
func litter() {
	live = nil
	for count := 0; count < 200000; count++ {
		live = &node{live}
	}
}

func contend() {
	var lock sync.Mutex
	var group sync.WaitGroup
	for count := 0; count < 4; count++ {
		group.Add(1)
		go func() {
			for round := 0; round < 1000; round++ {
				lock.Lock()
				runtime.Gosched()
				lock.Unlock()
			}
			group.Done()
		}()
	}
	group.Wait()
}

//go:noinline
func debit(first, second *sync.Mutex) {
	first.Lock()
	time.Sleep(50 * time.Millisecond)
	second.Lock() // waits to debit
}

//go:noinline
func credit(first, second *sync.Mutex) {
	second.Lock()
	time.Sleep(50 * time.Millisecond)
	first.Lock() // waits to credit
}

//go:noinline
func gate() {
	os.Stdout.WriteString("ready\n")
	syscall.Read(0, make([]byte, 1))
}

// Any other argument than those below makes it end after its gate.
func main() {
	if os.Args[1] == "deadlock" {
		var first, second sync.Mutex
		go debit(&first, &second)
		go credit(&first, &second)
		time.Sleep(150 * time.Millisecond)
	}
	gate()
	switch os.Args[1] {
	case "deadlock":
		time.Sleep(time.Second)
	case "split":
		repeat(time.Second, split)
	case "profiled":
		file, _ := os.Create(os.Args[2])
		pprof.StartCPUProfile(file)
		repeat(time.Second, split)
		pprof.StopCPUProfile()
	case "switches":
		descend(100)
		allocate()
		for count := 0; count < 10; count++ {
			survive()
		}
	case "busy":
		repeat(200*time.Millisecond, clock)
		repeat(300*time.Millisecond, litter)
		runtime.GC() // A slow machine may not have needed a collection yet.
		repeat(300*time.Millisecond, contend)
	}
}
