// Other companies' HTTP APIs, which the services of this set call.
package main

import (
	"fmt"
	"log"
	"math"
	"net/http"
	"os"
	"strconv"
	"time"
)

type point struct{ lat, lon float64 }

var lockers = make([]point, 600000)

func closestLocker(home point) int {
	best, least := 0, math.Inf(1)
	for i, locker := range lockers {
		north := math.Sin((locker.lat - home.lat) / 2)
		east := math.Sin((locker.lon - home.lon) / 2)
		arc := math.Asin(math.Sqrt(north*north + math.Cos(home.lat)*math.Cos(locker.lat)*east*east))
		if arc < least {
			best, least = i, arc
		}
	}
	return best
}

func places(w http.ResponseWriter, r *http.Request) {
	address, _ := strconv.Atoi(r.FormValue("address"))
	home := point{float64(address%89) / 100, float64(address%97) / 100}
	fmt.Fprintf(w, `{"value": %d}`, closestLocker(home))
}

func answerAfter(milliseconds time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(milliseconds * time.Millisecond)
		fmt.Fprint(w, `{"value": 740}`)
	}
}

func main() {
	time.AfterFunc(2*time.Minute, func() { os.Exit(0) })
	for i := range lockers {
		lockers[i] = point{float64(i%1009) / 1009, float64(i%997) / 997}
	}
	http.HandleFunc("/places", places)
	http.HandleFunc("/payments", answerAfter(40))
	http.HandleFunc("/rates", answerAfter(90))
	http.HandleFunc("/surcharges", answerAfter(150))
	http.HandleFunc("/tokens", answerAfter(220))
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}
