// Package csi is the servers' side of the Container Storage Interface: the calls to controller
// plugins, which reach them through the nodes that run them.
//
// Invariants:
//   - Every call may be repeated, by this leader or the next.
//   - A volume is attached and detached only as a row of [state.Attachments] asks.
//   - No error holds a volume's secrets.
package csi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/nomad/keyring"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// callTimeout bounds one call to a plugin.
const callTimeout = 2 * time.Minute

// ErrNoController means that no node that is up runs a healthy controller of the plugin.
var ErrNoController = errors.New("has no healthy controller")

// Plugins calls the plugins of a cluster. Its fields are set before it is used.
type Plugins struct {
	Store  *state.Store
	Commit func(context.Context, state.Command) (state.Result, error)
	Keys   *keyring.Keyring
	// ToNode has the node with this ID answer a request.
	ToNode func(w http.ResponseWriter, r *http.Request, nodeID string) error
}

// Controller is a plugin's healthy controllers. Its methods call them.
type Controller struct {
	model.CSIControllerInfo
	// RequiresTopologies says that the plugin's volumes may not be accessible from every node.
	RequiresTopologies bool

	plugins  *Plugins
	pluginID string
	nodeIDs  []string
	term     uint64
}

// Controller finds a plugin's controllers.
func (p *Plugins) Controller(tx state.ReadTx, pluginID string) (*Controller, error) {
	c := &Controller{plugins: p, pluginID: pluginID}
	for node := range state.NodesWithPlugin(tx, model.CSIController, pluginID) {
		if info := node.CSIControllerPlugins[pluginID]; Works(node, info) && info.ControllerInfo != nil {
			c.nodeIDs = append(c.nodeIDs, node.ID)
			c.CSIControllerInfo, c.RequiresTopologies = *info.ControllerInfo, info.RequiresTopologies
		}
	}
	if len(c.nodeIDs) == 0 {
		return nil, fmt.Errorf("plugin %q %w", pluginID, ErrNoController)
	}
	return c, nil
}

// Works reports whether an instance of a plugin can be called.
func Works(node *model.Node, info *model.CSIInfo) bool {
	return node.Status == model.NodeReady && model.Value(info).Healthy
}

// about returns a client whose calls take turns with the others about a volume, if one is named.
func (c *Controller) about(externalID string) csi.ControllerClient {
	return csi.NewControllerClient(relay{c, externalID})
}

// relay is a gRPC connection to a controller, made of requests to its node.
type relay struct {
	*Controller
	volume string
}

// Invoke tries the controllers in one order, so that calls about a volume meet at one of them.
func (r relay) Invoke(ctx context.Context, method string, request, response any, _ ...grpc.CallOption) error {
	call := nodeproto.ControllerCall{PluginID: r.pluginID, Method: method, Volume: r.volume, Term: r.term}
	var err error
	if call.Request, err = proto.Marshal(request.(proto.Message)); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	for _, nodeID := range r.nodeIDs {
		var answer []byte
		if answer, err = r.plugins.call(ctx, nodeID, nodeproto.ControllerPath, call); err == nil {
			return proto.Unmarshal(answer, response.(proto.Message))
		}
		if status.Code(err) != codes.Unavailable {
			break
		}
	}
	return err
}

// NewStream is for calls that a controller does not have.
func (relay) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, errors.ErrUnsupported
}

// call makes one request of a node. Its error is a gRPC status.
func (p *Plugins) call(ctx context.Context, nodeID, path string, body any) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	text, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	// Under a server's context, a relay that is cut short would abort the whole handler.
	request, err := http.NewRequestWithContext(context.WithValue(ctx, http.ServerContextKey, nil), http.MethodPost, "http://node"+path, bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	answer := httptest.NewRecorder()
	var reply nodeproto.PluginReply
	switch err := p.ToNode(answer, request, nodeID); {
	case ctx.Err() != nil:
		return nil, status.FromContextError(ctx.Err()).Err()
	case err != nil:
		return nil, status.Error(codes.Unavailable, err.Error())
	case answer.Code != http.StatusOK:
		return nil, status.Error(codes.Unavailable, strings.TrimSpace(answer.Body.String()))
	}
	if err := json.Unmarshal(answer.Body.Bytes(), &reply); err != nil {
		return nil, status.Errorf(codes.Unavailable, "the reply of node %.8s was cut short", nodeID)
	}
	return reply.Response, status.Error(codes.Code(reply.Code), reply.Message)
}
