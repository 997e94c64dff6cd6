// Command fakenodes registers simulated nodes with a server, through the protocol
// of a real client, and exits. It reads a JSON array of nodes, in the shape of
// GET /v1/node/:id, from standard input, and the server's address from NOMAD_RPC_ADDR.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/bench/fleet"
)

func main() {
	log.SetFlags(0)
	var nodes []*model.Node
	if err := json.NewDecoder(os.Stdin).Decode(&nodes); err != nil {
		log.Fatalf("fakenodes: reading nodes from standard input: %v", err)
	}
	hangUp := func(_ int, n *fleet.Node) { n.Close() }
	if err := fleet.Register(context.Background(), os.Getenv("NOMAD_RPC_ADDR"), nodes, hangUp); err != nil {
		log.Fatalf("fakenodes: %v", err)
	}
}
