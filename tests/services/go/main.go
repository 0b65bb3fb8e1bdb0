// A Go service, which answers /nap?MILLISECONDS after that long.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"time"
)

func nap(response http.ResponseWriter, request *http.Request) {
	duration, err := time.ParseDuration(request.URL.RawQuery + "ms")
	if err != nil {
		http.Error(response, err.Error(), http.StatusBadRequest)
		return
	}
	time.Sleep(duration)
	fmt.Fprintln(response, "ok")
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:"+os.Getenv("PORT"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("ready")
	log.Fatal(http.Serve(listener, http.HandlerFunc(nap)))
}
