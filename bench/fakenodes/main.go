// Command fakenodes registers simulated nodes with a server, through the protocol
// of a real client, and exits. It reads a JSON array of nodes, in the shape of
// GET /v1/node/:id, from standard input, and the server's address from NOMAD_RPC_ADDR.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/nodeproto"
	"github.com/caravan-scheduler/nomad/internal/transport"
)

// concurrency stays under a server's default limit on connections from one address.
const concurrency = 64

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "fakenodes:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	var nodes []*model.Node
	if err := json.NewDecoder(os.Stdin).Decode(&nodes); err != nil {
		return fmt.Errorf("reading nodes from standard input: %w", err)
	}
	plain, err := transport.NewTLS(model.DefaultRegion, transport.TLSConfig{})
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for _, node := range nodes {
		group.Go(func() error {
			link := transport.NewLink(transport.LinkConfig{Servers: []string{os.Getenv("NOMAD_RPC_ADDR")}, TLS: plain})
			defer link.Close()
			link.Offer(transport.Identity{ID: node.ID, Secret: node.SecretID}, http.NotFoundHandler())
			if _, err := nodeproto.Register.Call(ctx, nodeproto.NewClient(link, node.ID, node.SecretID), node); err != nil {
				return fmt.Errorf("registering %s: %w", node.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}
