// Command mixed goes from Go to C and back, several times over. It can be built as a library too.
package main

/*
void inC(int depth);
void fromThread(void);
void waitInC(void);
*/
import "C"

//export inGo
func inGo(depth C.int) {
	useStack(20)
	C.inC(depth - 1)
}

// The goroutine's stack moves while C frames wait for it.
//
//go:noinline
func useStack(depth int) byte {
	var frame [1024]byte
	frame[depth] = 1
	if depth == 0 {
		return frame[0]
	}
	return useStack(depth-1) + frame[depth/2]
}

//export run
func run() {
	C.waitInC()
	C.inC(2)
	C.fromThread()
}

func main() {
	run()
}
