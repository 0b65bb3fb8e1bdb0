// A parcel service. With -sync it keeps its fuel surcharge up to date in the background.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"
)

var (
	cured     = os.Getenv("CURED") != ""
	rates     sync.Map
	tariff    sync.Mutex
	surcharge int
)

func getValue(path string) int {
	response, err := http.Get("http://127.0.0.1:" + os.Getenv("BACKEND1") + path)
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	var answer struct{ Value int }
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		log.Fatal(err)
	}
	return answer.Value
}

func carrierRate(zone int) int {
	if rate, known := rates.Load(zone); known && cured {
		return rate.(int)
	}
	rate := getValue(fmt.Sprintf("/rates?zone=%d", zone))
	rates.Store(zone, rate)
	return rate
}

func refreshSurcharge() {
	if cured {
		latest := getValue("/surcharges")
		tariff.Lock()
		surcharge = latest
		tariff.Unlock()
		return
	}
	tariff.Lock()
	defer tariff.Unlock()
	surcharge = getValue("/surcharges")
}

func postage(grams int) int {
	tariff.Lock()
	defer tariff.Unlock()
	return 290 + grams%5000/10 + surcharge
}

func route(path string, cents func(grams int) int) {
	http.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		grams, _ := strconv.Atoi(r.FormValue("grams"))
		fmt.Fprintf(w, `{"grams": %d, "cents": %d}`, grams, cents(grams))
	})
}

func main() {
	background := flag.Bool("sync", false, "keep the surcharge up to date")
	flag.Parse()
	time.AfterFunc(2*time.Minute, func() { os.Exit(0) })
	http.DefaultTransport.(*http.Transport).MaxIdleConnsPerHost = 16
	if *background {
		go func() {
			for {
				refreshSurcharge()
				time.Sleep(10 * time.Millisecond)
			}
		}()
	}
	route("/domestic", postage)
	route("/abroad", func(grams int) int { return postage(grams) + carrierRate(grams%3) })
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}
