package model

import (
	"fmt"
	"regexp"
	"sync"
	"unicode/utf8"
)

// HostDriver runs a task on its node's own files, under a person's account.
const HostDriver = "host"

// RootUser is the name and the account of root on a server's own socket. Nobody else is given either.
const RootUser = "root"

// A user's name is shown in tables and logs, so it has no spaces or control characters. An account's
// is also looked up on nodes, where a number would be taken for a user ID.
//
// Lengths are checked apart, and the Unicode classes compiled on first use. Otherwise they would slow every start of the CLI.
var (
	validUser    = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN\pP\pS]*$`) })
	validAccount = regexp.MustCompile(`^[\w.@\\$][\w.@\\$-]*$`)
	number       = regexp.MustCompile(`^[0-9]+$`)
)

// CheckUserName refuses a name that no user can have.
func CheckUserName(name string) error {
	switch {
	case name == RootUser:
		return fmt.Errorf("the user name %q is kept for root on a server's socket", name)
	case utf8.RuneCountInString(name) > 255 || !validUser().MatchString(name):
		return fmt.Errorf("the user name %.300q must be 1 to 255 characters without spaces, and start with a letter or digit", name)
	}
	return nil
}

// CheckAccountName refuses a Unix account that no user can be given.
func CheckAccountName(name string) error {
	if name == RootUser || len(name) > 128 || !validAccount.MatchString(name) || number.MatchString(name) {
		return fmt.Errorf("%.200q is not the name of an ordinary Unix account", name)
	}
	return nil
}

// RunsAs says whose accounts a job's tasks run under. It is empty for a job whose tasks stand
// for nobody: they take their driver's default user, or one that the node allows them to name.
type RunsAs string

// The ways in which a job runs as a person.
const (
	// RunsAsOwner confines every task to the owner's account, with no new privileges.
	RunsAsOwner RunsAs = "owner"
	// RunsAsAppointed has host tasks whose accounts an administrator chose.
	RunsAsAppointed RunsAs = "appointed"
)

// Confined reports whether the job's tasks have the rights of its owner's account and no more.
func (j *Job) Confined() bool { return j.RunsAs == RunsAsOwner }

// Actor is who made a change.
type Actor struct {
	// Accessor is a token's accessor ID, or "unix:NAME" for a caller on an agent's socket.
	Accessor string `json:",omitempty" cbor:",omitempty"`
	User     string `json:",omitempty" cbor:",omitempty"`
}

// Identity says who a caller is and what they may do.
type Identity struct {
	Actor
	Account string   `json:",omitempty"`
	Groups  []string `json:",omitempty"`
	// ACLsEnabled is false if every caller may do everything that needs no account.
	ACLsEnabled   bool
	Administrator bool
	Grants        []Grant
}

// Grant is what a caller's policies allow under one label, in the words of a policy.
type Grant struct {
	// Block is the kind of rule, such as "namespace". Label is empty for those that take none.
	Block        string
	Label        string
	Capabilities []string
}

// SocketUser is a caller that the kernel identified on an agent's Unix socket.
type SocketUser struct {
	Name   string
	UID    uint32
	Groups []string
	// OnServer is set if the socket was a server's. Otherwise Node is filled in by the first server
	// that the request reaches, from the connection that it came over.
	OnServer bool     `json:",omitempty"`
	Node     *Voucher `json:",omitempty"`
}

// Voucher is what a server knows for itself of the node that vouches for a user.
type Voucher struct {
	// Proof is a hash of the ID and secret that the node's session was opened with.
	Proof string
	// CertificateNames are the DNS names in the node's verified certificate.
	CertificateNames []string `json:",omitempty"`
}
