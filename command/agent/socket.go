package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
)

// maxSocketPath is what the address of a Unix socket has room for.
const maxSocketPath = 107

// listenOnSocket opens socket_path to every account of the machine.
func (a *agent) listenOnSocket() (net.Listener, error) {
	path := a.cfg.SocketPath
	if err := makeSocketFolder(filepath.Dir(path)); err != nil {
		return nil, err
	}
	if err := removeStaleSocket(path); err != nil {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return transport.LimitPerHost(socketListener{listener}, a.cfg.Limits.HTTPMaxConnsPerClient, a.log.Named("http")), nil
}

// makeSocketFolder leaves the mode of a folder that the operator made, which may admit only one group.
func makeSocketFolder(folder string) error {
	if _, err := os.Stat(folder); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeSocketFolder(filepath.Dir(folder)); err != nil {
		return err
	}
	return errors.Join(os.Mkdir(folder, 0o755), os.Chmod(folder, 0o755)) // whatever the umask
}

// removeStaleSocket clears away what a killed agent left, and nothing else.
func removeStaleSocket(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%s exists and is not a socket", path)
	}
	if conn, err := net.Dial("unix", path); err == nil {
		return errors.Join(fmt.Errorf("another agent listens on %s", path), conn.Close())
	}
	return os.Remove(path)
}

// socketListener gives each connection the user ID of its other end for a remote address.
type socketListener struct{ *net.UnixListener }

func (l socketListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		if uid, err := peerUID(conn); err == nil {
			return socketConn{conn, peerAddr(uid)}, nil
		}
		_ = conn.Close() // nobody is let in unidentified
	}
}

type socketConn struct {
	net.Conn
	peer peerAddr
}

func (c socketConn) RemoteAddr() net.Addr { return c.peer }

// peerAddr is a user ID. It reads as a host and port, so that the limit of connections for each
// host is one for each account.
type peerAddr uint32

func (peerAddr) Network() string  { return "unix" }
func (p peerAddr) String() string { return fmt.Sprintf("uid-%d:0", uint32(p)) }

type peerKey struct{}

// rememberPeer is the HTTP server's ConnContext.
func rememberPeer(ctx context.Context, conn net.Conn) context.Context {
	if peer, onSocket := conn.RemoteAddr().(peerAddr); onSocket {
		return context.WithValue(ctx, peerKey{}, peer)
	}
	return ctx
}

// HeaderWebAddress says, in each reply on the socket, where a browser reaches the same agent. A guess
// will not do for a sign-in link: any account can listen on an address that the agent does not.
const HeaderWebAddress = "X-Caravan-Web-Address"

func (a *agent) webAddress() string {
	if a.cfg.TLSConfig.HTTP {
		return "https://" + a.http.advertise
	}
	return "http://" + a.http.local()
}

// identifySocketUsers has a request from the socket speak for the account that sent it. The account
// is looked up for each request, so that a connection does not outlast a change to its groups.
func (a *agent) identifySocketUsers(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if peer, onSocket := r.Context().Value(peerKey{}).(peerAddr); onSocket {
			caller, err := lookUpPeer(uint32(peer))
			if err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
			w.Header().Set(HeaderWebAddress, a.webAddress())
			caller.OnServer = a.server != nil
			r = r.WithContext(transport.WithSocketUser(r.Context(), caller))
		}
		next.ServeHTTP(w, r)
	})
}

// lookUpPeer leaves the name empty for a user ID that has no account.
func lookUpPeer(uid uint32) (*model.SocketUser, error) {
	caller := &model.SocketUser{UID: uid}
	account, err := user.LookupId(strconv.FormatUint(uint64(uid), 10))
	if _, unknown := errors.AsType[user.UnknownUserIdError](err); unknown {
		return caller, nil
	} else if err != nil {
		return nil, fmt.Errorf("looking up user %d: %w", uid, err)
	}
	caller.Name = account.Username
	ids, err := account.GroupIds()
	if err != nil {
		return nil, fmt.Errorf("looking up the groups of %s: %w", caller.Name, err)
	}
	for _, id := range ids {
		group, err := user.LookupGroupId(id)
		if _, unnamed := errors.AsType[user.UnknownGroupIdError](err); unnamed {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("looking up group %s: %w", id, err)
		}
		caller.Groups = append(caller.Groups, strings.ToValidUTF8(group.Name, ""))
	}
	return caller, nil
}
