// Command process is a plug-in that knows of Sluice only the subjects in
// docs/guides/plugins.md. It adds a ConfigMap with the number of objects that it got.
package main

import (
	"encoding/json"
	"log"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
)

func main() {
	conn := must(nats.Connect(os.Args[1]))
	must(conn.QueueSubscribe("sluice.plugin.census.jobs", "all", func(offer *nats.Msg) {
		send := func(verb string, body []byte) []byte {
			return must(conn.Request(string(offer.Data)+"."+verb, body, time.Minute)).Data
		}
		var input []byte
		for had := -1; had < len(input); {
			had = len(input)
			input = append(input, send("read", []byte(strconv.Itoa(had)))...)
		}
		for piece := range slices.Chunk(answer(input), 500_000) {
			send("write", piece)
		}
		send("write", nil)
	}))
	must(0, conn.Flush())
	log.Print("listening")
	select {}
}

func answer(input []byte) []byte {
	var request struct {
		Namespace string
		Objects   []json.RawMessage
	}
	must(0, json.Unmarshal(input, &request))
	log.Printf("got %.4000s", input)
	census := must(json.Marshal(map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap",
		"metadata": map[string]string{"namespace": request.Namespace, "name": "census"},
		"data":     map[string]string{"value": strconv.Itoa(len(request.Objects))},
	}))
	return must(json.Marshal(map[string]any{"objects": append(request.Objects, census)}))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
