package csi

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// maxCallBytes is far above the few maps of 4 KiB that the specification allows a call.
const maxCallBytes = 1 << 20

// Serves reports whether a request is one that servers make of [Manager.ServeHTTP].
func Serves(r *http.Request) bool {
	return r.URL.Path == nodeproto.ControllerPath || r.URL.Path == nodeproto.ExpandPath
}

// ServeHTTP answers a server. It must be reached only over the node's session.
func (m *Manager) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	response, err := m.answer(r.Context(), r.URL.Path, json.NewDecoder(http.MaxBytesReader(w, r.Body, maxCallBytes)))
	verdict, fromPlugin := status.FromError(err)
	reply := nodeproto.PluginReply{Code: uint32(verdict.Code()), Message: verdict.Message(), Response: response}
	if !fromPlugin {
		reply.Code = uint32(codes.Unavailable)
	}
	_ = json.NewEncoder(w).Encode(reply) // a server that has left asks again
}

func (m *Manager) answer(ctx context.Context, path string, body *json.Decoder) ([]byte, error) {
	if path == nodeproto.ExpandPath {
		var volume model.CSIVolume
		if err := body.Decode(&volume); err != nil {
			return nil, err
		}
		return nil, m.expand(ctx, &volume)
	}
	var call nodeproto.ControllerCall
	if err := body.Decode(&call); err != nil {
		return nil, err
	}
	return m.control(ctx, &call)
}

// control passes a call on to a controller.
func (m *Manager) control(ctx context.Context, call *nodeproto.ControllerCall) ([]byte, error) {
	if !strings.HasPrefix(call.Method, "/"+csi.Controller_ServiceDesc.ServiceName+"/") {
		return nil, status.Errorf(codes.Unimplemented, "%q is not a controller's method", call.Method)
	}
	if call.Volume != "" {
		unlock, err := m.lock(ctx, digest(call.PluginID, call.Volume))
		if err != nil {
			return nil, err
		}
		defer unlock()
	}
	if call.Term != 0 && !m.enterTerm(call.Term) {
		return nil, errors.New("the call is from a leader that has been succeeded")
	}
	p, err := m.ready(model.CSIController, call.PluginID)
	if err != nil {
		return nil, err
	}
	// An empty message keeps the fields that it does not know, and so carries any other.
	var request, response emptypb.Empty
	if err := proto.Unmarshal(call.Request, &request); err != nil {
		return nil, err
	}
	if err := p.conn.Invoke(ctx, call.Method, &request, &response); err != nil {
		return nil, err
	}
	return proto.Marshal(&response)
}

// enterTerm reports whether no later leader has called. A delayed call of an earlier one could
// attach a volume that has been detached since, or detach one that is in use again.
func (m *Manager) enterTerm(term uint64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.term = max(m.term, term)
	return term == m.term
}
