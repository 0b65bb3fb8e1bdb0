// An accounts API, with an audit queue, a pool of writers for it and a metrics timer.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path"
	"runtime"
	"strconv"
	"time"
)

var (
	cured  = os.Getenv("CURED") != ""
	audit  = make(chan string, 256)
	client = &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{}}
)

func loadContacts(account int) []int {
	count := 40
	if account%50 == 0 { // Resellers have far more contacts than others.
		count = 18000
	}
	contacts := make([]int, count)
	for i := range contacts {
		contacts[i] = (account + i*7919) % 17389
	}
	return contacts
}

func mergeDuplicates(contacts []int) []int {
	unique := contacts[:0]
next:
	for _, contact := range contacts {
		for _, known := range unique {
			if known == contact {
				continue next
			}
		}
		unique = append(unique, contact)
	}
	return unique
}

// loadBranding tries again in case the tenant's file is being replaced, and then uses the default.
func loadBranding(account int) string {
	for attempt := 1; attempt <= 3; attempt++ {
		text, err := os.ReadFile(fmt.Sprintf("branding/%d.css", account%20))
		if err == nil {
			return string(text)
		}
		if cured && os.IsNotExist(err) {
			break
		}
		time.Sleep(time.Duration(attempt) * 25 * time.Millisecond)
	}
	return "body { color: black }"
}

func priceBasket(account int) (any, error) {
	reply, err := client.Get("http://127.0.0.1:" + os.Getenv("BACKEND2") + "/discount")
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return nil, err
	}
	percent, err := strconv.Atoi(string(body))
	return (2000 + account%500) * (100 - percent) / 100, err
}

func route(prefix string, answer func(account int) (any, error)) {
	http.HandleFunc(prefix, func(writer http.ResponseWriter, request *http.Request) {
		account, _ := strconv.Atoi(path.Base(request.URL.Path))
		result, err := answer(account)
		if err != nil {
			http.Error(writer, err.Error(), http.StatusBadGateway)
			return
		}
		audit <- request.URL.Path
		fmt.Fprintln(writer, result)
	})
}

func writeAudit(file io.Writer) {
	for line := range audit {
		fmt.Fprintln(file, time.Now().Unix(), line)
	}
}

func main() {
	file, err := os.Create("audit.log")
	if err != nil {
		log.Fatal(err)
	}
	for i := 0; i < 3; i++ {
		go writeAudit(file)
	}
	go func() {
		for range time.Tick(time.Second) {
			audit <- fmt.Sprint("goroutines ", runtime.NumGoroutine())
		}
	}()
	route("/people/", func(n int) (any, error) {
		return len(mergeDuplicates(loadContacts(n))), nil
	})
	route("/invoice/", func(n int) (any, error) { return loadBranding(n), nil })
	route("/profile/", func(n int) (any, error) { return loadContacts(2*n + 1)[:5], nil })
	route("/checkout/", priceBasket)
	time.AfterFunc(2*time.Minute, func() { os.Exit(0) })
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}
