// A ledger that syncs each line of an entry, and compares every pair of invoices.
package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"time"
)

var cured = os.Getenv("CURED") != ""

func persistEntry(file *os.File) {
	line := make([]byte, 8192)
	for i := int64(0); i < 40; i++ {
		if _, err := file.WriteAt(line, i*8192); err != nil {
			log.Fatal(err)
		}
		if !cured {
			file.Sync()
		}
	}
}

func matchInvoices(count int) int {
	pairs := 0
	for a := 1; a < count; a++ {
		for b := 1; b < count; b++ {
			if a*b%977 == 1 {
				pairs++
			}
		}
	}
	return pairs
}

func monthlyReport() int {
	if cured {
		return matchInvoices(10)
	}
	return matchInvoices(4000)
}

func main() {
	file, err := os.Create("entries")
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("/pay", func(http.ResponseWriter, *http.Request) { persistEntry(file) })
	http.HandleFunc("/report", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, monthlyReport()) })
	time.AfterFunc(time.Minute, func() { os.Exit(0) })
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}
