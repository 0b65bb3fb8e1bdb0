// A gateway in front of a backend.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

var requests atomic.Int64

func fetchPrice(milliseconds int) []byte {
	reply, err := http.Get(fmt.Sprintf("http://127.0.0.1:%s/price/%d", os.Getenv("BACKEND1"), milliseconds))
	if err != nil {
		log.Fatal(err)
	}
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	return body
}

func cachedPrice() []byte {
	if requests.Add(1)%50 == 0 {
		return fetchPrice(150)
	}
	return []byte("ok")
}

func main() {
	http.HandleFunc("/offer", func(w http.ResponseWriter, _ *http.Request) { w.Write(fetchPrice(50)) })
	http.HandleFunc("/item", func(w http.ResponseWriter, _ *http.Request) { w.Write(cachedPrice()) })
	http.HandleFunc("/health", func(w http.ResponseWriter, _ *http.Request) { w.Write([]byte("ok")) })
	time.AfterFunc(time.Minute, func() { os.Exit(0) })
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}
