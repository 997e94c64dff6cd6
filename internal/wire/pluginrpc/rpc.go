// Package pluginrpc carries calls between an agent and its plugins: go-plugin for the
// processes and the handshake, gRPC for the calls, and JSON for the messages, so that the
// SDK's own types are the protocol and nothing is generated or converted.
//
// Within a protocol version, fields and methods are only ever added.
package pluginrpc

import (
	"context"
	"encoding/json"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
)

// Handshake is what an agent and a plugin agree on before they talk.
var Handshake = plugin.HandshakeConfig{
	ProtocolVersion:  1,
	MagicCookieKey:   "CARAVAN_PLUGIN",
	MagicCookieValue: "8f1c6f0b7d5e4a39",
}

// maxMessageBytes is far above the largest task, whose job is itself bounded.
const maxMessageBytes = 64 << 20

type jsonCodec struct{}

func (jsonCodec) Name() string                       { return "json" }
func (jsonCodec) Marshal(v any) ([]byte, error)      { return json.Marshal(v) }
func (jsonCodec) Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v) }

func init() { encoding.RegisterCodec(jsonCodec{}) }

// None is the request or reply of a call that needs none.
type None struct{}

// Service collects the methods of one gRPC service.
type Service struct{ desc grpc.ServiceDesc }

// NewService returns an empty service. Its methods are called as "/name/method".
func NewService(name string) *Service { return &Service{grpc.ServiceDesc{ServiceName: name}} }

// Unary adds a method that takes one message and returns one.
func Unary[Req, Reply any](s *Service, name string, call func(context.Context, Req) (Reply, error)) {
	s.desc.Methods = append(s.desc.Methods, grpc.MethodDesc{
		MethodName: name,
		Handler: func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			var req Req
			if err := decode(&req); err != nil {
				return nil, err
			}
			return call(ctx, req)
		},
	})
}

// Stream adds a method whose first message opens a conversation.
func Stream[Req any](s *Service, name string, call func(Req, grpc.ServerStream) error) {
	s.desc.Streams = append(s.desc.Streams, grpc.StreamDesc{
		StreamName: name, ServerStreams: true, ClientStreams: true,
		Handler: func(_ any, stream grpc.ServerStream) error {
			var req Req
			if err := stream.RecvMsg(&req); err != nil {
				return err
			}
			return call(req, stream)
		},
	})
}

// Serve answers calls until the agent ends the plugin.
func Serve(services []*Service, options ...grpc.ServerOption) {
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: Handshake,
		Plugins:         plugin.PluginSet{"services": registrar{services: services}},
		Logger:          hclog.New(&hclog.LoggerOptions{Level: hclog.Warn, JSONFormat: true}),
		GRPCServer: func(given []grpc.ServerOption) *grpc.Server {
			given = append(given, grpc.MaxRecvMsgSize(maxMessageBytes))
			return grpc.NewServer(append(given, options...)...)
		},
	})
}

// registrar is the one go-plugin plugin of every binary. Agents use the bare connection.
type registrar struct {
	plugin.NetRPCUnsupportedPlugin
	services []*Service
}

func (r registrar) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	for _, s := range r.services {
		server.RegisterService(&s.desc, nil)
	}
	return nil
}

func (registrar) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return conn, nil
}

// Dial launches or reattaches to the plugin that cfg describes.
func Dial(cfg *plugin.ClientConfig) (*plugin.Client, *grpc.ClientConn, error) {
	cfg.HandshakeConfig = Handshake
	cfg.Plugins = plugin.PluginSet{"services": registrar{}}
	cfg.AllowedProtocols = []plugin.Protocol{plugin.ProtocolGRPC}
	client := plugin.NewClient(cfg)
	protocol, err := client.Client()
	if err != nil {
		return client, nil, err
	}
	return client, protocol.(*plugin.GRPCClient).Conn, nil
}

// Call invokes a unary method.
func Call[Reply any](ctx context.Context, conn grpc.ClientConnInterface, method string, req any) (Reply, error) {
	var reply Reply
	err := conn.Invoke(ctx, method, req, &reply, grpc.CallContentSubtype("json"))
	return reply, err
}

// Open invokes a stream method and sends its first message. The stream ends with ctx.
func Open(ctx context.Context, conn grpc.ClientConnInterface, method string, req any) (grpc.ClientStream, error) {
	desc := &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}
	stream, err := conn.NewStream(ctx, desc, method, grpc.CallContentSubtype("json"))
	if err != nil {
		return nil, err
	}
	return stream, stream.SendMsg(req)
}

// ConfigureMethod is the first call to every plugin process. Its reply is an [Identity].
const ConfigureMethod = "/caravan.Plugin/Configure"

// Identity says what a plugin is. A device plugin leaves Driver empty.
type Identity struct {
	Driver string `json:",omitempty"`
}

// Configurable returns the service that answers [ConfigureMethod].
func Configurable[Setup any](id Identity, configure func(Setup) error) *Service {
	s := NewService("caravan.Plugin")
	Unary(s, "Configure", func(_ context.Context, setup Setup) (Identity, error) { return id, configure(setup) })
	return s
}
