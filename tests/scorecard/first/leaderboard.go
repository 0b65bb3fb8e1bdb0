// A leaderboard whose mutex is kept while a snapshot is published.
package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"sync"
	"time"
)

var mutex sync.Mutex
var scores = map[string]int{}

func publishSnapshot() {
	mutex.Lock()
	defer mutex.Unlock()
	if os.Getenv("CURED") != "" {
		return
	}
	digest := 0
	for i := 0; i < 30000000; i++ {
		digest = (digest^digest>>7)*31 + i
	}
	scores["digest"] = digest
}

func addPoint(player string) int {
	mutex.Lock()
	defer mutex.Unlock()
	scores[player]++
	return scores[player]
}

func main() {
	go func() {
		for {
			time.Sleep(15 * time.Millisecond)
			publishSnapshot()
		}
	}()
	http.HandleFunc("/score", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, addPoint("ann")) })
	time.AfterFunc(time.Minute, func() { os.Exit(0) })
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}
